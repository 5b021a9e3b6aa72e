# Builds `path`.cpp as the target example_`name`, with further libraries if any are given.
function(onceward_example path)
  string(REPLACE / _ name ${path})
  add_executable(example_${name} ${path}.cpp)
  set_target_properties(example_${name} PROPERTIES
    OUTPUT_NAME ${name}
    RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  target_include_directories(example_${name} PRIVATE "${PROJECT_SOURCE_DIR}")
  target_link_libraries(example_${name} PRIVATE Onceward::sqlite ${ARGN})
endfunction()

onceward_example(postgres Onceward::postgres)
onceward_example(tenants Onceward::postgres)
onceward_example(asio_service Onceward::testing Boost::headers)
onceward_example(own_actor CAF::core)
onceward_example(d1 Onceward::d1)
onceward_example(nats_inbox PkgConfig::ONCEWARD_NATS)
onceward_example(saga)
onceward_example(order Onceward::testing)
onceward_example(limits)
onceward_example(projection)
onceward_example(evolving)
onceward_example(payment)
onceward_example(verify_idempotent Onceward::testing)
onceward_example(inbox Onceward::inbox)
onceward_example(admin Onceward::admin)
include(opentelemetry.cmake)

# tests/packaging builds and runs these outside the checkout. They are here for the linters.
add_library(outside_examples OBJECT EXCLUDE_FROM_ALL
  quickstart.cpp shop/main.cpp shop/shop_test.cpp webhook.cpp append_only.cpp brokers.cpp)
target_link_libraries(outside_examples PRIVATE
  Onceward::sqlite Onceward::testing Onceward::any Onceward::inbox Onceward::webhook
  Onceward::kafka Onceward::nats)

set_directory_properties(PROPERTIES LABELS examples)
set(scripts "${PROJECT_SOURCE_DIR}/scripts")
add_test(NAME "example: an event from the application's own pqxx transaction is counted once"
         COMMAND "${scripts}/with-database" $<TARGET_FILE:example_postgres>)
add_test(NAME "example: each handler sees only the rows of its event's tenant"
         COMMAND "${scripts}/with-database" $<TARGET_FILE:example_tenants>)
add_test(NAME "example: an Asio service charges in coroutines, refunds and stops"
         COMMAND example_asio_service)
add_test(NAME "example: an event is settled by the reply of the application's own actor"
         COMMAND example_own_actor)
add_test(NAME "example: an event from a D1 batch is counted"
         COMMAND sh -c [["$0" "$(curl -s -X POST "${CLOUDFLARE_API_BASE_URL%/client/v4}/test")"]]
                 $<TARGET_FILE:example_d1>)
add_test(NAME "example: a message that JetStream redelivers is applied once"
         COMMAND "${scripts}/with-nats" $<TARGET_FILE:example_nats_inbox>)
add_test(NAME "example: one tenant is held or limited while another goes on" COMMAND example_limits)
add_test(NAME "example: a saga takes each step once" COMMAND example_saga)
add_test(NAME "example: an order expires unless it is paid, and is refunded if shipping fails"
         COMMAND example_order)
add_test(NAME "example: a projection is rebuilt after its handler was mended"
         COMMAND example_projection)
add_test(NAME "example: stored events are delivered after their type has changed"
         COMMAND example_evolving)
add_test(NAME "example: a worker killed between a payment and its record charges once"
         COMMAND example_payment)
add_test(NAME "example: verify_idempotent catches a sets handler that adds"
         COMMAND example_verify_idempotent)
add_test(NAME "example: a webhook that GitHub repeats is stored once" COMMAND example_inbox)
add_test(NAME "example: a service's metrics count its deliveries" COMMAND example_admin)
