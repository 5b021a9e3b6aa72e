onceward_add_preload(thread_limit)

onceward_add_tests(admin_tests
  admin_worker.cpp guard_test.cpp log_test.cpp metrics_test.cpp observer_test.cpp paced_test.cpp
  repair_test.cpp shortage_test.cpp token_test.cpp)
add_dependencies(admin_tests thread_limit)
target_link_libraries(admin_tests PRIVATE cli_outbox onceward_cli)
target_compile_definitions(admin_tests PRIVATE "ONCEWARD_SOURCE=\"${PROJECT_SOURCE_DIR}\""
  ONCEWARD_THREAD_LIMIT="$<TARGET_FILE:thread_limit>")

add_test(NAME "promtool passes the tests of the alert rules"
  COMMAND promtool test rules "${CMAKE_CURRENT_SOURCE_DIR}/alerts_test.yml")

set(in_browser node "${CMAKE_CURRENT_SOURCE_DIR}")
function(add_browser_test name script)
  set(command ${in_browser}/${script} $<TARGET_FILE:onceward>)
  add_test(NAME "${name}, on SQLite" COMMAND ${command})
  add_test(NAME "${name}, on PostgreSQL"
    COMMAND "${PROJECT_SOURCE_DIR}/scripts/with-database" ${command})
endfunction()

add_browser_test("an incident is repaired in the dashboard" incident_test.js)
add_browser_test("a repair in the dashboard touches only the rows that it asked about"
  confirmation_test.js)
add_browser_test("the dashboard shows, finds and repairs a group's events" group_test.js)
add_browser_test("the dashboard is current, or says how old it is" freshness_test.js)
add_browser_test("the dashboard keeps the reader's search, place and focus" navigation_test.js)
add_browser_test("the dashboard says what is wrong and what a repair did" wording_test.js)
add_browser_test("the dashboard shows limits and holds, and ends a hold" flow_test.js)
add_browser_test("the dashboard lists timers, and marks the overdue ones" timers_test.js)
add_test(NAME "the dashboard works by keyboard, on a phone, and behind its token"
  COMMAND ${in_browser}/dashboard_test.js $<TARGET_FILE:onceward>)
