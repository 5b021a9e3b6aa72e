include("${CMAKE_CURRENT_LIST_DIR}/OncewardDependencies.cmake")
if(ONCEWARD_INSTALL)
  include(GNUInstallDirs)
endif()

function(onceward_require part)
  onceward_find_dependencies(${part} missing)
  if(missing)
    message(FATAL_ERROR "${missing}\n${ARGN}")
  endif()
endfunction()

# The option `name`, which offers `library`. In a subproject it is on unless dependencies are missing.
function(onceward_option name library)
  set(missing "")
  if(NOT PROJECT_IS_TOP_LEVEL AND NOT DEFINED ${name})
    onceward_find_dependencies(${library} missing)
  endif()
  if(missing)
    message(STATUS "There is no Onceward::${library}. ${missing}")
    return()
  endif()
  option(${name} "Offer Onceward::${library}" ON)
  if(${name})
    onceward_require(${library} "Or set ${name} to OFF.")
  endif()
endfunction()

# Adds the library in `folder`, unless one of the parts that follow lacks its dependencies.
function(onceward_add_if_found folder)
  foreach(part IN LISTS ARGN)
    onceward_find_dependencies(${part} missing)
    if(missing)
      message(STATUS "Onceward leaves out ${folder}. ${missing}")
      return()
    endif()
  endforeach()
  add_subdirectory(${folder})
endfunction()

# Gives `target` the sources that match each of the patterns, which may end in `/**` for all that are
# in and below a folder. Those of one pattern are compiled as one unit, which reads each header once.
function(onceward_sources target)
  foreach(pattern IN LISTS ARGN)
    if(pattern MATCHES "^(.*)/\\*\\*$")
      file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${CMAKE_MATCH_1}/*.cpp")
    else()
      file(GLOB sources CONFIGURE_DEPENDS "${pattern}")
    endif()
    target_sources(${target} PRIVATE ${sources})
    string(MAKE_C_IDENTIFIER "${pattern}" group)
    set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${group})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${ONCEWARD_UNITY} UNITY_BUILD_MODE GROUP)
  # Private headers go by their path from the root.
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}")
endfunction()

# Optimises `target` in a sanitized build, as the tests spend their time in it. Other code is quicker
# to run than to optimise.
function(onceward_keep_quick target)
  if(ONCEWARD_SANITIZE)
    target_compile_options(${target} PRIVATE -O1)
  endif()
endfunction()

# Offers the target onceward_`name` to users as Onceward::`name`.
function(onceward_export name)
  add_library(Onceward::${name} ALIAS onceward_${name})
  set_target_properties(onceward_${name} PROPERTIES EXPORT_NAME ${name})
  if(ONCEWARD_INSTALL)
    install(TARGETS onceward_${name} EXPORT Onceward-${name} COMPONENT library
            INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
    install(EXPORT Onceward-${name} NAMESPACE Onceward:: COMPONENT library
            DESTINATION "${CMAKE_INSTALL_LIBDIR}/cmake/Onceward")
  endif()
endfunction()

# A library of the sources that follow `name`, as for `onceward_sources`. Its public headers are in
# include/.
function(onceward_library name)
  add_library(onceward_${name} STATIC)
  onceward_sources(onceward_${name} ${ARGN})
  onceward_export(${name})
  set_target_properties(onceward_${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_features(onceward_${name} PUBLIC cxx_std_20)
  onceward_keep_quick(onceward_${name})
  target_include_directories(onceward_${name}
    PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")

  if(ONCEWARD_INSTALL)
    # Of detail/, the public headers need only this one.
    file(GLOB headers RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/include"
         include/onceward/*.hpp include/onceward/detail/access.hpp)
    foreach(header IN LISTS headers)
      cmake_path(GET header PARENT_PATH folder)
      install(FILES include/${header} DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/${folder}" COMPONENT library)
    endforeach()
  elseif(NOT PROJECT_IS_TOP_LEVEL)
    # So a library is compiled only if something links it.
    set_target_properties(onceward_${name} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
endfunction()
