onceward_add_tests(cli_tests
  append_test.cpp cli_outbox.cpp files_test.cpp sql_subscriber_test.cpp usage_test.cpp
  work_test.cpp ../faults/loopback.cpp)
add_dependencies(cli_tests onceward)
target_compile_definitions(cli_tests PRIVATE
  "ONCEWARD_CLI_PAGE=\"${PROJECT_SOURCE_DIR}/docs/cli.md\""
  "ONCEWARD_PROGRAM=\"$<TARGET_FILE:onceward>\""
  "ONCEWARD_VERSION=\"${PROJECT_VERSION}\"")
