find_package(PkgConfig REQUIRED)
pkg_check_modules(libnats REQUIRED IMPORTED_TARGET libnats)

# Builds `name`.cpp as the target example_`name`, with further libraries if any are given.
function(onceward_example name)
  add_executable(example_${name} ${name}.cpp)
  set_target_properties(example_${name} PROPERTIES
    OUTPUT_NAME ${name}
    RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  target_include_directories(example_${name} PRIVATE "${PROJECT_SOURCE_DIR}")
  target_link_libraries(example_${name} PRIVATE Onceward::sqlite ${ARGN})
endfunction()

onceward_example(quickstart Onceward::postgres)
onceward_example(nats_inbox PkgConfig::libnats)
onceward_example(saga)
onceward_example(projection)
onceward_example(payment)
onceward_example(verify_idempotent Onceward::testing)

set_directory_properties(PROPERTIES LABELS examples)
set(scripts "${PROJECT_SOURCE_DIR}/scripts")
add_test(NAME "example: the quickstart runs on SQLite" COMMAND example_quickstart)
add_test(NAME "example: the quickstart runs on PostgreSQL"
         COMMAND "${scripts}/with-database" $<TARGET_FILE:example_quickstart>)
add_test(NAME "example: a message that JetStream redelivers is applied once"
         COMMAND "${scripts}/with-nats" $<TARGET_FILE:example_nats_inbox>)
add_test(NAME "example: a saga takes each step once" COMMAND example_saga)
add_test(NAME "example: a projection is rebuilt by delivering everything again"
         COMMAND example_projection)
add_test(NAME "example: a worker killed between a payment and its record charges once"
         COMMAND example_payment)
add_test(NAME "example: verify_idempotent catches a sets handler that adds"
         COMMAND example_verify_idempotent)
