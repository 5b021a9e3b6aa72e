# A part of the program, and so not installed.
add_library(onceward_attach STATIC)
onceward_sources(onceward_attach *.cpp)
target_include_directories(onceward_attach PUBLIC include)
target_link_libraries(onceward_attach PUBLIC Onceward::actors)
