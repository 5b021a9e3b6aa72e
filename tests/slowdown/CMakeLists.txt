onceward_add_tests(slowdown_tests claim_cost_test.cpp claim_planner_test.cpp load_test.cpp meter.cpp)
target_link_libraries(slowdown_tests PRIVATE SQLite::SQLite3)
