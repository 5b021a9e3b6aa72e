onceward_library(nats *.cpp)
target_link_libraries(onceward_nats
  PUBLIC Onceward::broker
  PRIVATE Onceward::curl PkgConfig::ONCEWARD_NATS)
