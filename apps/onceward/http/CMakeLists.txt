find_package(Boost 1.81 CONFIG REQUIRED)

add_library(onceward_http STATIC dispatcher.cpp endpoint.cpp exchange.cpp server.cpp wire.cpp)
target_link_libraries(onceward_http PUBLIC Onceward::runtime PRIVATE Boost::headers OpenSSL::Crypto)
