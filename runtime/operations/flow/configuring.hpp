#pragma once

#include <map>
#include <mutex>
#include <onceward/log.hpp>
#include <onceward/options.hpp>
#include <span>
#include <string>

#include "runtime/store/registry.hpp"
#include "runtime/store/workers/record.hpp"

namespace onceward::detail {

FlowSettings flow_settings_of(const SubscriberOptions& options);

/// One worker's part in keeping the configured limits, which are, setting by setting, the strictest
/// of its own and those of the live workers. A breaker's state is forgotten if none of them has
/// one. It writes only what needs a change, and warns of its own settings that do not hold.
class LimitKeeper {
 public:
  using Duties = std::span<const WorkerRecord::Duty>;

  explicit LimitKeeper(const Log& log) : log_{&log} {}

  /// For subscribers that have just been recorded. Each also takes over the overrides and holds of
  /// its former names. Thread-safe.
  void configure(Backend& backend, const Registry& registry, Duties duties);

  /// Restores a stricter limit at once. It loosens one only after a beat's time, as the worker that
  /// stored it may not have written its record yet. One call at a time.
  void keep(Backend& backend, Duties duties, Timestamp now);

 private:
  void warn_if_overruled(const WorkerRecord::Duty& duty, const FlowSettings& agreed);

  /// Stored settings that are stricter than any live worker's.
  struct Surplus {
    FlowSettings stored{};
    Timestamp since{};
  };

  const Log* log_;
  std::map<std::string, Surplus> surpluses_;  ///< By subscriber.
  std::mutex mutex_;
  std::map<std::string, std::string> warned_of_;  ///< By subscriber, under `mutex_`.
};

}  // namespace onceward::detail
