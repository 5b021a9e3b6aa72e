onceward_library(trace ./**)
target_link_libraries(onceward_trace PUBLIC Onceward::runtime PRIVATE Onceward::curl)
