onceward_library(d1
  address.cpp backend.cpp batch.cpp claim.cpp client.cpp database.cpp ration.cpp reply.cpp
  schema.cpp session.cpp settle.cpp)
target_link_libraries(onceward_d1
  PUBLIC Onceward::actors
  PRIVATE Onceward::curl Onceward::sqlite_dialect)
