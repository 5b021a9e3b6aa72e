# Finds the C++ Actor Framework's core library as CAF::core, and sets CAF_VERSION. It takes
# CAF's own CMake package if there is one, unless CAF_INCLUDE_DIR is set.

# CAF 0.17 has no CMake package of its own, so any that there is belongs to another version.
if(NOT CAF_INCLUDE_DIR AND NOT "${ONCEWARD_CAF_SERIES}" STREQUAL "0.17")
  find_package(CAF CONFIG QUIET GLOBAL)
  if(CAF_FOUND)
    return()
  endif()
endif()

find_path(CAF_INCLUDE_DIR caf/actor_system.hpp)
find_library(CAF_CORE_LIBRARY caf_core)
mark_as_advanced(CAF_INCLUDE_DIR CAF_CORE_LIBRARY)

# The version is one number, such as 1706 for 0.17.6.
function(onceward_read_caf_version header)
  if(NOT EXISTS "${header}")
    return()
  endif()
  file(STRINGS "${header}" line REGEX "^#define CAF_VERSION [0-9]+")
  if(line MATCHES "[0-9]+")
    math(EXPR major "${CMAKE_MATCH_0} / 10000")
    math(EXPR minor "${CMAKE_MATCH_0} / 100 % 100")
    math(EXPR patch "${CMAKE_MATCH_0} % 100")
    set(CAF_VERSION ${major}.${minor}.${patch} PARENT_SCOPE)
  endif()
endfunction()
onceward_read_caf_version("${CAF_INCLUDE_DIR}/caf/config.hpp")
onceward_read_caf_version("${CAF_INCLUDE_DIR}/caf/detail/build_config.hpp")

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(CAF REQUIRED_VARS CAF_CORE_LIBRARY CAF_INCLUDE_DIR
  VERSION_VAR CAF_VERSION REASON_FAILURE_MESSAGE "On Debian, install libcaf-dev.")

if(CAF_FOUND AND NOT TARGET CAF::core)
  add_library(CAF::core UNKNOWN IMPORTED GLOBAL)
  set_target_properties(CAF::core PROPERTIES
    IMPORTED_LOCATION "${CAF_CORE_LIBRARY}"
    INTERFACE_INCLUDE_DIRECTORIES "${CAF_INCLUDE_DIR}")
endif()
