include(nats.cmake)
include(kafka.cmake)
