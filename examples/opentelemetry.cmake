# Debian 12 has no opentelemetry-cpp. scripts/test and scripts/lint install conda-forge's here.
set(conda_opentelemetry "${PROJECT_SOURCE_DIR}/build/opentelemetry")
find_package(opentelemetry-cpp CONFIG QUIET COMPONENTS api sdk exporters_in_memory
             HINTS "${conda_opentelemetry}")
if(NOT opentelemetry-cpp_FOUND)
  message(STATUS "There is no example_opentelemetry, as opentelemetry-cpp was not found.")
  return()
endif()

onceward_example(opentelemetry
  Onceward::trace opentelemetry-cpp::trace opentelemetry-cpp::in_memory_span_exporter)
if(EXISTS "${conda_opentelemetry}/lib/libstdc++.so.6")
  target_link_libraries(example_opentelemetry PRIVATE "${conda_opentelemetry}/lib/libstdc++.so.6")
endif()
add_test(NAME "example: opentelemetry-cpp follows an event from a request into its handler"
         COMMAND example_opentelemetry)
