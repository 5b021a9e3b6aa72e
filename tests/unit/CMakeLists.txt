onceward_add_tests(unit_tests
  conversions_test.cpp decoding_test.cpp job_queue_test.cpp json_test.cpp layout_test.cpp
  policy_test.cpp sizing_test.cpp values_test.cpp)
target_compile_definitions(unit_tests PRIVATE "ONCEWARD_SOURCE=\"${PROJECT_SOURCE_DIR}\"")
