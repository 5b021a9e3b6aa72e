find_package(rapidcheck REQUIRED)

add_library(hand_worker STATIC worker.cpp)
target_link_libraries(hand_worker PRIVATE onceward_test_support)

onceward_add_tests(store_tests
  append_test.cpp append_tracker_test.cpp claim_bytes_test.cpp claim_test.cpp group_test.cpp idempotency_test.cpp
  join_test.cpp open_test.cpp parking_test.cpp postgres_functions_test.cpp postgres_locks_test.cpp postgres_pool_test.cpp
  postgres_url_test.cpp repeat_test.cpp retention_test.cpp routing_test.cpp settle_test.cpp
  sqlite_env_test.cpp sqlite_file_test.cpp sqlite_manners_test.cpp status_test.cpp)
target_link_libraries(store_tests PRIVATE hand_worker)
target_compile_definitions(store_tests PRIVATE ONCEWARD_TEST_ON_D1
  "ONCEWARD_POSTGRES_FUNCTIONS=\"${PROJECT_SOURCE_DIR}/stores/postgres/functions\"")

onceward_add_tests(flow_tests gates_test.cpp turns_test.cpp)
target_link_libraries(flow_tests PRIVATE hand_worker)

onceward_add_tests(model_tests model.cpp model_test.cpp racing_claims_test.cpp)
target_link_libraries(model_tests PRIVATE rapidcheck)
target_compile_definitions(model_tests PRIVATE ONCEWARD_TEST_ON_D1)
