onceward_library(kafka *.cpp)
target_link_libraries(onceward_kafka
  PUBLIC Onceward::broker
  PRIVATE Onceward::curl PkgConfig::ONCEWARD_KAFKA)
