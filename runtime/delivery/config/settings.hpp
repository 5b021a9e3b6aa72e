#pragma once

#include <cstddef>
#include <onceward/validate.hpp>
#include <string_view>

#include "runtime/delivery/policy.hpp"
#include "runtime/store/tuning.hpp"

namespace onceward::detail {

inline constexpr std::size_t most_batch_events = 1000;

/// A subscriber's options, with every default filled in.
struct Settings {
  Duration timeout{};
  Duration lease{};
  RetryPolicy retry{};
  std::size_t concurrency = 0;
  std::size_t max_batch = 0;
  bool shared_commit = false;

  [[nodiscard]] bool renews() const { return lease < 2 * timeout; }
  /// How much of its lease a row must have left when its handler starts.
  [[nodiscard]] Duration cover() const { return renews() ? lease / 2 : timeout; }
};

/// Throws `InvalidInput` for a value out of range. `lock_time` is for how long another subscriber's
/// handler may keep leases from being renewed. A default lease leaves room for that.
Settings resolve(const RelayOptions& relay, const SubscriberOptions& own, const Tuning& tuning,
                 Handlers handlers = Handlers::hold_transactions, Duration lock_time = {});

/// Throws `InvalidInput`, which names `setting`, unless the store's claims heed limits.
void require_limits(const Tuning& tuning, std::string_view setting);

}  // namespace onceward::detail
