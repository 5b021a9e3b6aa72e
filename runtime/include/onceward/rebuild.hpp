#pragma once

#include <cstdint>
#include <onceward/operations.hpp>
#include <optional>
#include <string>

namespace onceward {

struct RebuildOptions {
  /// Goes ahead even if cleanup has deleted some of the subscriber's events.
  bool partial = false;
  /// If its token ends the call after the reset, the subscriber's workers do the rest.
  Progress progress{};
};

struct Rebuilt {
  std::int64_t events = 0;     ///< That the subscriber is to get again.
  std::int64_t discarded = 0;  ///< That were discarded for it, and stay so.
  /// With `partial`: cleanup has deleted events of its that were appended up to then.
  std::optional<Timestamp> gone_until{};
};

namespace detail {
Rebuilt rebuild(const AnyStore& store, const std::string& subscriber, const Work& reset,
                const RebuildOptions& options);
}

/// Delivers all retained events to `subscriber` again, each key's history before its newer events,
/// while producers and workers run. It returns when the events are pending, not delivered.
///
/// `reset(tx)` empties the projection. That commits together with forgetting the receipts and the
/// `if_newer` numbers that are under the subscriber's name, and no handler that began earlier can
/// commit after it. What a handler appends for an event that it had before is not stored again.
///
/// Throws `InvalidInput`, having changed nothing, if the subscriber calls outside, or if cleanup
/// has deleted some of its events. If `reset` throws, nothing has changed either. Do not call it
/// inside a transaction of the store.
template <class Driver, class Reset>
Rebuilt rebuild(const Store<Driver>& store, const std::string& subscriber, Reset reset,
                const RebuildOptions& options = {}) {
  const auto erased = [&](detail::TransactionCore& transaction) {
    Transaction<Driver> tx{transaction};
    detail::call_for_effect(reset, tx);
  };
  return detail::rebuild(store, subscriber, erased, options);
}

}  // namespace onceward
