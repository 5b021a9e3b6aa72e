onceward_library(broker ./**)
target_link_libraries(onceward_broker
  PUBLIC Onceward::runtime
  PRIVATE Onceward::inbox Onceward::curl "$<BUILD_INTERFACE:Boost::headers>")
