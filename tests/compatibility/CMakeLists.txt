onceward_add_tests(compatibility_tests stored_test.cpp upgrade_test.cpp)
target_link_libraries(compatibility_tests PRIVATE manual_page)

add_executable(compatibility_fill fill.cpp)
target_link_libraries(compatibility_fill PRIVATE onceward_test_support)

add_executable(api_0_1 0.1/api.cpp)
target_link_libraries(api_0_1 PRIVATE Onceward::sqlite Onceward::postgres Onceward::d1 Onceward::testing)
add_executable(api_0_2 0.2/api.cpp)
target_link_libraries(api_0_2 PRIVATE Onceward::any Onceward::sqlite Onceward::testing Onceward::admin
  Onceward::inbox Onceward::webhook Onceward::kafka Onceward::nats Onceward::trace)
add_dependencies(compatibility_tests api_0_1 api_0_2)
