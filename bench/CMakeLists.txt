find_package(CLI11 REQUIRED)

add_executable(onceward-bench
  chaos.cpp chaos_plan.cpp chaos_roles.cpp handlers.cpp ledger.cpp main.cpp postgres_target.cpp
  process.cpp report.cpp run.cpp sample.cpp sqlite_target.cpp steady.cpp workers.cpp workloads.cpp
  http_workloads.cpp load.cpp program.cpp)
add_dependencies(onceward-bench onceward)
target_include_directories(onceward-bench PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(onceward-bench PRIVATE
  onceward_http Onceward::sqlite Onceward::postgres CLI11::CLI11 spdlog::spdlog)
