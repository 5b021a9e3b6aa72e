#pragma once

#include <onceward/broker.hpp>
#include <vector>

#include "apps/onceward/worker/brokers/brokers.hpp"

namespace onceward::cli {

/// A worker's `[[source]]` tables, at work.
class Sources {
 public:
  /// Reads the secrets. Throws `InvalidInput`.
  Sources(const std::vector<PrepareSource>& configured, const LogSink& log) {
    for (const PrepareSource& prepare : configured) prepared_.push_back(prepare(log));
  }

  [[nodiscard]] bool empty() const noexcept { return prepared_.empty(); }

  void start(const AnyStore& store, const WatchBroker& watch) {
    for (const StartSource& start : prepared_) watch(running_.emplace_back(start(store)).probe());
  }

  /// Returns at once. They have ended, or been left behind, when this object has been destroyed.
  void request_stop() const {
    for (const broker::Source& source : running_) source.request_stop();
  }

 private:
  std::vector<StartSource> prepared_;
  std::vector<broker::Source> running_;
};

}  // namespace onceward::cli
