find_package(Catch2 2.13 QUIET)
if(NOT Catch2_FOUND)
  find_package(Catch2 3 REQUIRED)
endif()
include(Catch)

# Builds the executable `name` from Catch2 sources, and makes each of its cases a CTest test with
# `name` as its label. A case that reaches ONCEWARD_SKIP is reported as skipped.
function(onceward_add_tests name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE onceward_test_support)
  catch_discover_tests(${name} PROPERTIES LABELS ${name} SKIP_REGULAR_EXPRESSION "SKIPPED-BECAUSE")
endfunction()

add_subdirectory(support)
add_subdirectory(unit)
add_subdirectory(store)
add_subdirectory(relay)
add_subdirectory(cli)
add_subdirectory(operations)
add_subdirectory(faults)
add_subdirectory(http)
add_subdirectory(programs)
add_subdirectory(admin)
