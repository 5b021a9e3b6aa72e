find_package(CLI11 REQUIRED)

add_executable(onceward-billing main.cpp demo.cpp)
target_link_libraries(onceward-billing PRIVATE Onceward::sqlite Onceward::postgres CLI11::CLI11)
