#pragma once

#include <mutex>
#include <onceward/broker.hpp>
#include <span>
#include <string>
#include <vector>

namespace onceward::admin {

/// The publishers and sources of this process. Thread-safe.
class Brokers {
 public:
  void watch(broker::Probe probe);

  /// In the order that they were added.
  [[nodiscard]] std::vector<broker::Status> statuses() const;

 private:
  mutable std::mutex mutex_;
  std::vector<broker::Probe> probes_;
};

/// Whether it has been down for longer than a reconnection takes.
bool is_unhealthy(const broker::Status& status);

/// For the dashboard.
std::string brokers_json(std::span<const broker::Status> statuses);

}  // namespace onceward::admin
