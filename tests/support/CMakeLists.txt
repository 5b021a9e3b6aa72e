find_package(PkgConfig REQUIRED)
find_package(spdlog REQUIRED)
find_package(SQLite3 REQUIRED)
pkg_check_modules(libpq REQUIRED IMPORTED_TARGET libpq)

add_library(onceward_test_support STATIC
  connection.cpp database.cpp drivers.cpp files.cpp log.cpp outbox.cpp process.cpp
  waiting.cpp)
target_include_directories(onceward_test_support PUBLIC "${PROJECT_SOURCE_DIR}")
target_link_libraries(onceward_test_support
  PUBLIC Onceward::testing Onceward::sqlite Onceward::postgres Catch2::Catch2WithMain spdlog::spdlog
  PRIVATE PkgConfig::libpq SQLite::SQLite3)
set_source_files_properties(files.cpp PROPERTIES
  COMPILE_DEFINITIONS "ONCEWARD_SHARED_DATA=\"${PROJECT_SOURCE_DIR}/../shared/data\"")
