add_library(scene STATIC scene.cpp)
target_link_libraries(scene PRIVATE onceward_test_support)

onceward_add_tests(operations_tests
  adding_test.cpp command_line_test.cpp dates_test.cpp doctor_test.cpp inspect_test.cpp
  limits_test.cpp projection_test.cpp renaming_test.cpp repair_test.cpp replay_test.cpp
  erase_test.cpp group_test.cpp timer_races_test.cpp timers_test.cpp words_test.cpp)
target_link_libraries(operations_tests PRIVATE cli_outbox hand_worker scene)
target_compile_definitions(operations_tests PRIVATE ONCEWARD_TEST_ON_D1)
