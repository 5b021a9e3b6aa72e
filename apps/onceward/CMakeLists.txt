find_package(CLI11 REQUIRED)
find_package(OpenSSL 3 REQUIRED COMPONENTS Crypto)
find_package(spdlog REQUIRED)
find_package(tomlplusplus REQUIRED)

add_subdirectory(http)

add_executable(onceward
  address.cpp append.cpp config.cpp database.cpp event_file.cpp event_json.cpp input.cpp log.cpp
  main.cpp message.cpp migrate.cpp output.cpp printer.cpp retention.cpp section.cpp settings.cpp
  shutdown.cpp spool.cpp statement.cpp work.cpp
  command_line.cpp flags.cpp inspect.cpp repair.cpp table.cpp
  http_config.cpp listeners.cpp secret.cpp signing.cpp
  inbox/cloudevents.cpp inbox/committer.cpp inbox/events.cpp inbox/inbox.cpp inbox/reading.cpp
  inbox/source.cpp webhook/client.cpp webhook/sender.cpp)
target_link_libraries(onceward PRIVATE
  onceward_http Onceward::curl OpenSSL::Crypto
  Onceward::sqlite Onceward::postgres Onceward::d1 CLI11::CLI11 spdlog::spdlog tomlplusplus::tomlplusplus)
set_source_files_properties(command_line.cpp PROPERTIES
  COMPILE_DEFINITIONS "ONCEWARD_VERSION=\"${PROJECT_VERSION}\"")

add_subdirectory(admin)
