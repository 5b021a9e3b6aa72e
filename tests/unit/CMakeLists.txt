onceward_add_tests(unit_tests json_test.cpp policy_test.cpp values_test.cpp)
