onceward_library(admin ./**)
target_link_libraries(onceward_admin
  PUBLIC Onceward::actors Onceward::broker Onceward::http
  PRIVATE OpenSSL::Crypto PkgConfig::ONCEWARD_PROMETHEUS)

# The dashboard's files are compiled in.
file(GLOB files CONFIGURE_DEPENDS dashboard/web/*.html dashboard/web/*.css dashboard/web/*.js dashboard/web/*.svg)
set(entries "")
foreach(path IN LISTS files)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${path}")
  cmake_path(GET path FILENAME name)
  file(READ "${path}" text)
  string(APPEND entries "      Asset{\"${name}\", R\"asset(${text})asset\"},\n")
endforeach()
configure_file(dashboard/assets.cpp.in assets.cpp @ONLY)
target_sources(onceward_admin PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/assets.cpp")
