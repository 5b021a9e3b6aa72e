onceward_add_tests(connector_tests admin_test.cpp any_test.cpp inbox_sharing_test.cpp inbox_test.cpp
  broker_test.cpp trace_test.cpp)
target_link_libraries(connector_tests PRIVATE Onceward::admin Onceward::inbox Onceward::webhook Onceward::trace)
target_compile_definitions(connector_tests PRIVATE ONCEWARD_TEST_ON_D1)
