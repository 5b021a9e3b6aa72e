onceward_library(webhook *.cpp transport/**)
target_link_libraries(onceward_webhook PUBLIC Onceward::runtime PRIVATE Onceward::http Onceward::curl)
