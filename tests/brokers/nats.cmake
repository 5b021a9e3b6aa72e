# Against a real nats-server.
function(onceward_add_nats_test name file store)
  onceward_add_node_test("NATS: ${name}" "tests/brokers/nats/${file}" "ONCEWARD_TEST_STORE=${store}")
endfunction()

onceward_add_nats_test("what a subscriber sends, and what fails alone" publisher.mjs sqlite)
onceward_add_nats_test("an outage uses no attempts" outages.mjs sqlite)
onceward_add_nats_test("which messages a source reads, and in which worker" source.mjs sqlite)
foreach(store IN ITEMS sqlite postgres)
  onceward_add_nats_test("a source stores each message once, on ${store}" storing.mjs ${store})
endforeach()
onceward_add_nats_test("TLS, signing in and permissions" security.mjs sqlite)
onceward_add_nats_test("the dashboard shows how each broker is doing" dashboard.mjs sqlite)
