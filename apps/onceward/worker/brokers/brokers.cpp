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
