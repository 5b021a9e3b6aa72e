# Runs a file of node:test cases, with the program of this build as the engine. scripts/test compiles
# the TypeScript package first. Further arguments are NAME=VALUE, for its environment.
function(onceward_add_node_test name file)
  add_test(NAME "${name}" COMMAND node --no-warnings "${file}" WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
  set_tests_properties("${name}" PROPERTIES LABELS client_tests
    ENVIRONMENT "ONCEWARD_ENGINE=$<TARGET_FILE:onceward>;${ARGN}")
endfunction()

include(node.cmake)
