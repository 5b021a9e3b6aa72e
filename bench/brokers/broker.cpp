#include "bench/brokers/broker.hpp"

namespace onceward::bench {

std::unique_ptr<Broker> broker_for(const Settings& settings) {
  const bool is_nats =
      settings.workload == Workload::nats || settings.workload == Workload::nats_chaos;
#ifdef ONCEWARD_WITH_NATS
  if (is_nats) return nats_broker(settings);
#endif
#ifdef ONCEWARD_WITH_KAFKA
  if (!is_nats) return kafka_broker(settings);
#endif
  throw InvalidInput{std::string{is_nats ? "nats and nats-chaos need libnats"
                                         : "kafka and kafka-chaos need librdkafka"} +
                     ", which this build lacks; install it, and build again"};
}

}  // namespace onceward::bench
