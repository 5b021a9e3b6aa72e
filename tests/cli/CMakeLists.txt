add_library(cli_outbox STATIC cli_outbox.cpp)
add_dependencies(cli_outbox onceward)
target_link_libraries(cli_outbox PUBLIC onceward_test_support)
target_compile_definitions(cli_outbox PUBLIC "ONCEWARD_PROGRAM=\"$<TARGET_FILE:onceward>\"")

onceward_add_tests(cli_tests
  append_test.cpp brokers_test.cpp files_test.cpp group_test.cpp sql_subscriber_test.cpp usage_test.cpp
  postgres_test.cpp slips_test.cpp stdout_test.cpp timers_test.cpp work_test.cpp)
target_link_libraries(cli_tests PRIVATE cli_outbox)
target_compile_definitions(cli_tests PRIVATE "ONCEWARD_VERSION=\"${PROJECT_VERSION}\"")
