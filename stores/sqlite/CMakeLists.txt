find_package(SQLite3 3.38 REQUIRED GLOBAL)
find_package(SQLiteCpp REQUIRED GLOBAL)

onceward_library(sqlite
  backend.cpp candidate.cpp census.cpp claim.cpp claim_keyed.cpp connection.cpp leasing.cpp repair.cpp
  retention.cpp script.cpp search.cpp row_writes.cpp session.cpp settle.cpp statements.cpp)
onceward_embed_migrations(sqlite)
target_link_libraries(onceward_sqlite PUBLIC Onceward::actors SQLiteCpp SQLite::SQLite3)
