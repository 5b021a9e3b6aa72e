# The libcurl handle that the D1 store and the webhook subscriber share.
find_package(CURL 7.80 REQUIRED GLOBAL)

onceward_library(curl handle.cpp)
target_link_libraries(onceward_curl PUBLIC Onceward::runtime CURL::libcurl)
