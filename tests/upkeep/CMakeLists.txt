onceward_add_tests(upkeep_tests
  columns_test.cpp damage_test.cpp files_test.cpp flow_test.cpp rebuild_test.cpp rights_test.cpp
  stall_test.cpp why_test.cpp workers_test.cpp)
target_link_libraries(upkeep_tests PRIVATE cli_outbox hand_worker scene Onceward::admin)
target_compile_definitions(upkeep_tests PRIVATE ONCEWARD_TEST_ON_D1
  "ONCEWARD_SOURCE=\"${PROJECT_SOURCE_DIR}\"")
