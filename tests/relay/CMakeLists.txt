onceward_add_tests(relay_tests
  async_test.cpp breaker_test.cpp flow_test.cpp call_test.cpp dead_letter_test.cpp delivery_test.cpp group_test.cpp hindrance_test.cpp
  isolation_test.cpp lifecycle_test.cpp machinery_test.cpp middleware_test.cpp order_test.cpp
  outcome_test.cpp plain_sql_test.cpp renewal_test.cpp settings_test.cpp sharing_test.cpp supervision_test.cpp testing_kit_test.cpp)
target_compile_definitions(relay_tests PRIVATE ONCEWARD_TEST_ON_D1)
