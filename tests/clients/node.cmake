# The TypeScript package's own tests.
onceward_add_node_test("the npm package works in an empty folder" tests/clients/package_test.mjs)
onceward_add_node_test("TypeScript: append and cancel" clients/node/test/append_test.mjs)
onceward_add_node_test("TypeScript: a handler's mistakes" clients/node/test/guard_test.mjs)
onceward_add_node_test("TypeScript: Drizzle and Kysely" clients/node/test/orm_test.mjs)
onceward_add_node_test("TypeScript: starting and stopping" clients/node/test/relay_test.mjs)
onceward_add_node_test("TypeScript: each workload of the benchmark" clients/node/test/bench_test.mjs)
onceward_add_node_test("TypeScript: sharing connections" clients/node/test/sharing_test.mjs)
