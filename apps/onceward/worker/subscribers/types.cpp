#include "apps/onceward/worker/subscribers/types.hpp"

#include "apps/onceward/worker/brokers/brokers.hpp"

namespace onceward::cli {

std::span<const SubscriberType> subscriber_types() {
  static const std::vector<SubscriberType> types = [] {
    std::vector all{stdout_type(), sql_type(), webhook_type()};
    for (const Broker& broker : brokers()) all.push_back(broker.subscriber);
    return all;
  }();
  return types;
}

}  // namespace onceward::cli
