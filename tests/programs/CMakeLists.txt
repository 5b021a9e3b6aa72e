onceward_add_tests(billing_tests billing_test.cpp)
add_dependencies(billing_tests onceward-billing)
target_compile_definitions(billing_tests PRIVATE "ONCEWARD_BILLING=\"$<TARGET_FILE:onceward-billing>\"")

add_subdirectory(bench)
