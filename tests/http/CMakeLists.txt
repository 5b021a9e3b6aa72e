onceward_add_preload(bad_network)

onceward_add_tests(http_tests
  peers.cpp clients_test.cpp cloudevents_test.cpp events_test.cpp hooks_test.cpp openapi_test.cpp
  refusals_test.cpp server_test.cpp repeats_test.cpp survival_test.cpp webhook_test.cpp
  webhook_transport_test.cpp)
add_dependencies(http_tests bad_network)
target_link_libraries(http_tests PRIVATE cli_outbox Onceward::http OpenSSL::Crypto)
target_compile_definitions(http_tests PRIVATE "ONCEWARD_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\""
  ONCEWARD_BAD_NETWORK="$<TARGET_FILE:bad_network>")
