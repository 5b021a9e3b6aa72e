#pragma once

#include <onceward/testing.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "tests/support/database.hpp"
#include "tests/support/log.hpp"

namespace onceward::test {

struct Ping {
  static constexpr std::string_view tag = "Ping";
  int n = 0;
};

void to_json(nlohmann::json& json, const Ping& ping);
void from_json(const nlohmann::json& json, Ping& ping);

using Numbers = std::vector<int>;

/// 1 to `last`.
Numbers up_to(int last);
Numbers sorted(Numbers numbers);

/// The `adds` handler of an application: inserts the number into the table `effects`.
struct AddEffect {
  StoreKind kind;

  void operator()(const Ping& ping, const Transaction& tx) const;
};

/// An open store on a new database, with one table of the application's: `effects(id, n)`.
struct Outbox {
  explicit Outbox(StoreKind kind);

  /// Each of these is one transaction.
  EventId append(int n, AppendOptions options = {});
  EventId append(const NewEvent& event);
  void append_all(const Numbers& numbers, const AppendOptions& options = {});

  /// The numbers in `effects`, in the order that they were inserted.
  [[nodiscard]] Numbers effects() const;

  /// The numbers of the `Ping` events that are retained, in append order.
  [[nodiscard]] Numbers pings() const;

  /// An SQL expression on the one row of `outbox_events` that has this id.
  [[nodiscard]] std::string of(const EventId& id, const std::string& expression) const;

  /// `pending`, `processed` or `dead`, and the attempts, as in `dead/3`.
  [[nodiscard]] std::string state(const EventId& id) const;

  /// The rows in each state, leaving out states that have none, as in `2 pending, 1 failed`.
  [[nodiscard]] std::string counts() const;

  /// Waits until `counts` gives `expected`, and returns what it gave last.
  [[nodiscard]] std::string counts_when(const std::string& expected) const;

  /// `options`, logging to `log`.
  [[nodiscard]] RelayOptions logged(RelayOptions options = {}) const;

  TestDatabase db;
  Store store;
  AddEffect add_effect;
  CapturedLog log;
};

/// As in `2 processed, 1 retried`, or `nothing`.
std::string describe(const Drained& drained);
std::string describe(const Counts& counts);

}  // namespace onceward::test
