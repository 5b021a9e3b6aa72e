set(targets json files messages requests words)
list(TRANSFORM targets APPEND .cpp OUTPUT_VARIABLE sources)

if(NOT ONCEWARD_FUZZ)
  onceward_add_tests(fuzz_tests replay_test.cpp ${sources})
  target_link_libraries(fuzz_tests PRIVATE onceward_cli)
  target_compile_definitions(fuzz_tests PRIVATE "ONCEWARD_CORPUS=\"${CMAKE_CURRENT_SOURCE_DIR}/corpus\"")
  # So that the linters see it.
  add_library(fuzz_entry OBJECT libfuzzer.cpp)
  target_link_libraries(fuzz_entry PRIVATE onceward_test_support)
  target_compile_definitions(fuzz_entry PRIVATE ONCEWARD_FUZZ_TARGET=json)
  return()
endif()

add_library(fuzzed STATIC ${sources})
target_include_directories(fuzzed PUBLIC "${PROJECT_SOURCE_DIR}")
target_link_libraries(fuzzed PUBLIC onceward_cli Onceward::d1)

foreach(target IN LISTS targets)
  add_executable(fuzz_${target} libfuzzer.cpp)
  target_compile_definitions(fuzz_${target} PRIVATE ONCEWARD_FUZZ_TARGET=${target})
  target_link_libraries(fuzz_${target} PRIVATE fuzzed -fsanitize=fuzzer)
endforeach()
