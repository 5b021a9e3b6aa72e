# Against librdkafka's mock cluster.
