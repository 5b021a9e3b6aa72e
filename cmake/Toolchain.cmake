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
  # When it optimises, GCC 12 sees faults in std::string's operator+ and in std::stop_source's
  # constructor that are not there.
  add_compile_options(-Wno-restrict -Wno-maybe-uninitialized)
endif()
if(ONCEWARD_WERROR)
  add_compile_options(-Werror)
endif()
if(ONCEWARD_SANITIZE)
  # CAF's headers bind references to null pointers that they never follow.
  add_compile_options(-fsanitize=address,undefined -fno-sanitize=null -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
  if(CMAKE_CXX_COMPILER_ID MATCHES "Clang")
    # As with GCC. nlohmann casts a number that is too large before `decode` can refuse it, and
    # frames that outlive their calls make each thread costly.
    add_compile_options(-fno-sanitize=float-cast-overflow -fsanitize-address-use-after-return=never)
  endif()
endif()
if(ONCEWARD_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()
