onceward_library(actors
  chores.cpp claimer.cpp context.cpp relay.cpp run.cpp runner.cpp settler.cpp subscriber.cpp
  supervisor.cpp thread_watch.cpp)
target_link_libraries(onceward_actors PUBLIC Onceward::runtime PRIVATE CAF::core)
