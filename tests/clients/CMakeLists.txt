# Runs a file of node:test cases, with the program of this build as the engine. scripts/test compiles
# the TypeScript package first. Further arguments are NAME=VALUE, for its environment.
function(onceward_add_node_test name file)
  add_test(NAME "${name}" COMMAND node --no-warnings "${file}" WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
  set_tests_properties("${name}" PROPERTIES LABELS client_tests
    ENVIRONMENT "ONCEWARD_ENGINE=$<TARGET_FILE:onceward>;${ARGN}")
endfunction()

foreach(store IN ITEMS sqlite postgres)
  foreach(client IN ITEMS typescript python)
    onceward_add_node_test("the ${client} client conforms, on ${store}" tests/clients/conformance.mjs
      "ONCEWARD_TEST_CLIENT=${client}" "ONCEWARD_TEST_STORE=${store}")
  endforeach()
  onceward_add_node_test("attach keeps to the protocol, on ${store}" tests/clients/protocol.mjs
    "ONCEWARD_TEST_STORE=${store}")
  onceward_add_node_test("traces run through the TypeScript package, on ${store}"
    tests/clients/traces/typescript.mjs "ONCEWARD_TEST_STORE=${store}")
endforeach()
onceward_add_node_test("the worker exports traces as OTLP" tests/clients/traces/worker.mjs
  "ONCEWARD_TEST_STORE=sqlite")

include(node.cmake)
