find_package(CLI11 REQUIRED)

add_executable(onceward-sim)
onceward_sources(onceward-sim main.cpp machine/** app/** breaks.cpp scenario.cpp)
onceward_keep_quick(onceward-sim)
target_link_libraries(onceward-sim PRIVATE Onceward::sqlite CLI11::CLI11 spdlog::spdlog SQLite::SQLite3)

onceward_add_tests(simulator_tests simulator_test.cpp)
add_dependencies(simulator_tests onceward-sim)
target_compile_definitions(simulator_tests PRIVATE ONCEWARD_SIMULATOR="$<TARGET_FILE:onceward-sim>")
