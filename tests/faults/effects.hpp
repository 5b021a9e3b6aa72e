#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "tests/support/database.hpp"

// What the tests and their worker program share. An effect is a row in the table `effects`, which
// has no constraint that could hide a repeat.

namespace onceward::test {

inline constexpr const char* order_tag = "OrderPlaced";

void write_effect(StoreKind store, const Transaction& tx, const std::string& effect);

/// A handler that writes the event's payload as its effect. A call does so in its `commit`.
enum class Kind : std::uint8_t { sets, adds, calls, calls_async };

std::string to_string(Kind kind);

struct Script {
  /// Runs first. For a call it stands for that, and runs outside any transaction.
  std::function<void(const Delivery&)> before{};
  /// Runs in the transaction, after the write.
  std::function<void(const Delivery&, Transaction&)> after{};
};

/// Adds the subscriber `ledger`.
Handled<Driver, Event> subscribe_ledger(Relay& relay, StoreKind store, Kind kind,
                                        const Script& script = {},
                                        const SubscriberOptions& options = {});

/// The defaults, but with polls and retries that keep no test waiting.
RelayOptions quick_options();

}  // namespace onceward::test
