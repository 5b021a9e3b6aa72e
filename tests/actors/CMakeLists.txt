onceward_add_tests(actor_tests
  claimer_test.cpp cleaner_test.cpp lookout_test.cpp settler_test.cpp subscriber_test.cpp supervisor_test.cpp
  timekeeper_test.cpp)
