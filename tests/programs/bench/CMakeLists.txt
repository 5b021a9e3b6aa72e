onceward_add_tests(bench_tests bench_test.cpp)
add_dependencies(bench_tests onceward-bench)
target_compile_definitions(bench_tests PRIVATE "ONCEWARD_BENCH=\"$<TARGET_FILE:onceward-bench>\"")
