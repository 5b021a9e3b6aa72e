# A tool that is missing fails the tests that need it, and not the build.
find_library(ONCEWARD_LIBFAKETIME libfaketimeMT.so.1 PATH_SUFFIXES faketime)

add_library(fault_effects OBJECT effects.cpp)
target_link_libraries(fault_effects PUBLIC onceward_test_support)

add_executable(fault_worker worker_main.cpp)
target_link_libraries(fault_worker PRIVATE fault_effects)

onceward_add_tests(fault_tests
  ledger.cpp worker.cpp
  crash_test.cpp doubling_test.cpp environment_test.cpp frozen_claim_test.cpp losing_test.cpp
  poison_test.cpp pooler_test.cpp server_limits_test.cpp server_test.cpp service_test.cpp storage_test.cpp)
add_dependencies(fault_tests fault_worker)
target_link_libraries(fault_tests PRIVATE fault_effects SQLite::SQLite3)
target_compile_definitions(fault_tests PRIVATE
  ONCEWARD_FAULT_WORKER="$<TARGET_FILE:fault_worker>"
  ONCEWARD_LIBFAKETIME="${ONCEWARD_LIBFAKETIME}")
