# What `cmake --install` and CPack add to the libraries, which `onceward_library` installs.

include(CMakePackageConfigHelpers)
write_basic_package_version_file(OncewardConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
get_property(caf_series GLOBAL PROPERTY ONCEWARD_CAF_FOUND)
file(CONFIGURE OUTPUT OncewardCompiledWith.cmake CONTENT "set(ONCEWARD_CAF_SERIES ${caf_series})\n")
install(FILES cmake/FindCAF.cmake cmake/OncewardConfig.cmake cmake/OncewardDependencies.cmake
              "${PROJECT_BINARY_DIR}/OncewardCompiledWith.cmake"
              "${PROJECT_BINARY_DIR}/OncewardConfigVersion.cmake"
        DESTINATION "${CMAKE_INSTALL_LIBDIR}/cmake/Onceward" COMPONENT library)

if(NOT TARGET onceward)
  return()
endif()
install(TARGETS onceward COMPONENT program)
install(FILES deploy/onceward.service DESTINATION lib/systemd/system COMPONENT program)
install(FILES deploy/alerts.yml deploy/onceward.toml
        DESTINATION "${CMAKE_INSTALL_DATADIR}/onceward" COMPONENT program)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Onceward maintainers" CACHE STRING "The packages' Maintainer field")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)

set(CPACK_DEBIAN_PROGRAM_PACKAGE_NAME onceward)
set(CPACK_DEBIAN_PROGRAM_DESCRIPTION "The worker and its command line.")
set(CPACK_DEBIAN_PROGRAM_PACKAGE_SECTION database)
set(CPACK_DEBIAN_PROGRAM_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PROGRAM_PACKAGE_DEPENDS "ca-certificates, passwd")
foreach(script postinst prerm)
  list(APPEND CPACK_DEBIAN_PROGRAM_PACKAGE_CONTROL_EXTRA "${PROJECT_SOURCE_DIR}/deploy/debian/${script}")
endforeach()

set(CPACK_DEBIAN_LIBRARY_PACKAGE_NAME libonceward-dev)
set(CPACK_DEBIAN_LIBRARY_DESCRIPTION "The static libraries, their headers and their CMake package.")
set(CPACK_DEBIAN_LIBRARY_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_LIBRARY_PACKAGE_DEPENDS
  "libcaf-dev, libspdlog-dev, libssl-dev, nlohmann-json3-dev, libsqlite3-dev, libsqlitecpp-dev")
set(CPACK_DEBIAN_LIBRARY_PACKAGE_RECOMMENDS
  "libpqxx-dev, pkg-config, libcurl4-openssl-dev, prometheus-cpp-dev, libnats-dev, librdkafka-dev")
include(CPack)
