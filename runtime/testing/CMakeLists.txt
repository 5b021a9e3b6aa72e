onceward_library(testing testing.cpp)
target_link_libraries(onceward_testing PUBLIC Onceward::actors)
