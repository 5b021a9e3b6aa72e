onceward_add_tests(d1_tests batch_test.cpp fault_test.cpp group_test.cpp program_test.cpp)
target_link_libraries(d1_tests PRIVATE cli_outbox hand_worker)
target_compile_definitions(d1_tests PRIVATE
  "ONCEWARD_D1_EXAMPLE=\"${PROJECT_SOURCE_DIR}/examples/d1_worker\"")
