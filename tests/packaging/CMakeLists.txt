onceward_add_tests(packaging_tests outside_test.cpp package_test.cpp portable_test.cpp unit_test.cpp)
target_link_libraries(packaging_tests PRIVATE manual_page)
add_dependencies(packaging_tests onceward)
if(ONCEWARD_SANITIZE)
  set(flags -fsanitize=address,undefined)
endif()
target_compile_definitions(packaging_tests PRIVATE
  "ONCEWARD_BUILD=\"${PROJECT_BINARY_DIR}\""
  "ONCEWARD_COMPILER=\"${CMAKE_CXX_COMPILER}\""
  "ONCEWARD_LAUNCHER=\"${CMAKE_CXX_COMPILER_LAUNCHER}\""
  "ONCEWARD_COMPILE_FLAGS=\"${CMAKE_CXX_FLAGS}\""
  "ONCEWARD_LINK_FLAGS=\"${CMAKE_EXE_LINKER_FLAGS} ${flags}\""
  "ONCEWARD_PREFIXES=\"${CMAKE_PREFIX_PATH}\""
  "ONCEWARD_VERSION=\"${PROJECT_VERSION}\"")

# scripts/lib/portable.sh compiles these. This target is for the warnings and the linter.
add_library(portable_parts OBJECT ../../deploy/portable/isolation.cpp ../../deploy/portable/launcher.cpp)
target_compile_features(portable_parts PRIVATE cxx_std_20)
