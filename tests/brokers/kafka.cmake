# Against librdkafka's mock cluster.
add_executable(kafka_cluster kafka/cluster.cpp)
target_compile_features(kafka_cluster PRIVATE cxx_std_20)
target_link_libraries(kafka_cluster PRIVATE nlohmann_json::nlohmann_json PkgConfig::ONCEWARD_KAFKA)

function(onceward_add_kafka_test name file store)
  onceward_add_node_test("${name}" "tests/brokers/kafka/${file}" "ONCEWARD_TEST_STORE=${store}"
    "ONCEWARD_KAFKA_CLUSTER=$<TARGET_FILE:kafka_cluster>")
endfunction()

onceward_add_kafka_test("the worker publishes to Kafka" publisher.mjs sqlite)
onceward_add_kafka_test("a Kafka source keeps up with its group" group.mjs sqlite)
foreach(store IN ITEMS sqlite postgres)
  onceward_add_kafka_test("a Kafka source stores each message once, on ${store}" source.mjs ${store})
endforeach()
onceward_add_kafka_test("the worker reaches Kafka with TLS and SASL" security.mjs sqlite)
