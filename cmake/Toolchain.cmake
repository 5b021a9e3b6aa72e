if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
  endif()
  set(CMAKE_CXX_EXTENSIONS OFF)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
  find_program(CMAKE_CXX_COMPILER_LAUNCHER ccache)
  if(NOT CMAKE_CXX_COMPILER_LAUNCHER)
    unset(CMAKE_CXX_COMPILER_LAUNCHER CACHE)
  endif()
endif()

add_compile_options(-Wall -Wextra -Wpedantic -Wconversion -Wno-sign-conversion -Wnon-virtual-dtor)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 sees overlapping copies in std::string's operator+ that are not there.
  add_compile_options(-Wno-restrict)
endif()
if(ONCEWARD_WERROR)
  add_compile_options(-Werror)
endif()
if(ONCEWARD_SANITIZE)
  # CAF's headers bind references to null pointers that they never follow.
  add_compile_options(-fsanitize=address,undefined -fno-sanitize=null -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()

# A library with its public headers in include/. Private headers go by their path from the root.
function(onceward_library name)
  add_library(onceward_${name} STATIC ${ARGN})
  add_library(Onceward::${name} ALIAS onceward_${name})
  set_target_properties(onceward_${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_features(onceward_${name} PUBLIC cxx_std_20)
  target_include_directories(onceward_${name}
    PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>"
    PRIVATE "${PROJECT_SOURCE_DIR}")
endfunction()
