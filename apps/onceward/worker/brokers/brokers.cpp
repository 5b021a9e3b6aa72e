#include "apps/onceward/worker/brokers/brokers.hpp"

namespace onceward::cli {

std::span<const Broker> brokers() {
  static const std::vector<Broker> built{
#ifdef ONCEWARD_WITH_NATS
      nats_broker(),
#endif
#ifdef ONCEWARD_WITH_KAFKA
      kafka_broker(),
#endif
  };
  return built;
}

void check_built(const Placed<std::string>& type) {
  if (type.value != "nats" && type.value != "kafka") return;
  for (const Broker& broker : brokers()) {
    if (broker.subscriber.name == type.value) return;
  }
  throw InvalidInput{type.place + "this program was built without " +
                     (type.value == "nats" ? "libnats" : "librdkafka") +
                     ", which that type needs; install it, and build again"};
}

SubscriberType as_publisher(SubscriberType type) {
  type.keys.insert(type.keys.end(), {"format", "source"});
  type.concurrency = broker::concurrency;
  type.timeout = broker::timeout;
  return type;
}

Attach attach_publisher(const broker::Publisher& publisher, const Surroundings& around) {
  around.watch(publisher.probe());
  return [publisher](auto subscription) { subscription.calls_async(publisher); };
}

}  // namespace onceward::cli
