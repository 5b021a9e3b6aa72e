#include "connectors/admin/brokers.hpp"

#include <nlohmann/json.hpp>

namespace onceward::admin {

void Brokers::watch(broker::Probe probe) {
  const std::scoped_lock lock{mutex_};
  probes_.push_back(std::move(probe));
}

std::vector<broker::Status> Brokers::statuses() const {
  const std::scoped_lock lock{mutex_};
  std::vector<broker::Status> all;
  all.reserve(probes_.size());
  for (const broker::Probe& probe : probes_) all.push_back(probe());
  return all;
}

bool is_unhealthy(const broker::Status& status) {
  return status.down_for >= std::chrono::seconds{5};
}

std::string brokers_json(std::span<const broker::Status> statuses) {
  auto list = nlohmann::json::array();
  for (const broker::Status& each : statuses) {
    list.push_back({{"name", each.name},
                    {"broker", each.broker},
                    {"role", to_string(each.role)},
                    {"state", to_string(each.state)},
                    {"problem", each.problem},
                    {"stored", each.received.stored},
                    {"repeats", each.received.repeats},
                    {"dead_letters", each.received.dead_letters},
                    {"lag", each.lag ? nlohmann::json(*each.lag) : nlohmann::json{}}});
  }
  return list.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace onceward::admin
