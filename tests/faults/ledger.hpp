#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "effects.hpp"
#include "tests/support/log.hpp"
#include "tests/support/stores.hpp"

namespace onceward::test {

using Effects = std::vector<std::string>;

/// `"1"` to `"<last>"`: the payloads of `Ledger::append_numbers`, and so their effects.
Effects numbers(int last);

/// A migrated database with the table `effects`.
struct Ledger {
  explicit Ledger(StoreKind kind, const OpenOptions& options = {});
  /// In the empty PostgreSQL database at `url`.
  explicit Ledger(std::string url, const OpenOptions& options = {});

  EventId append(const std::string& payload, const AppendOptions& options = {});
  /// One event for each number, in one transaction.
  void append_numbers(int first, int last, const std::optional<std::string>& key = {});

  /// `quick_options()`, logging to `log`.
  [[nodiscard]] RelayOptions options() const;
  /// The same, where a failure that uses an attempt makes a dead letter.
  [[nodiscard]] RelayOptions one_attempt() const;

  /// Delivers what is due to a `ledger` whose handler does not fail.
  Drained drain(Kind kind = Kind::adds) const;

  /// In the order that they were written.
  [[nodiscard]] Effects effects() const;
  /// By length and then by text, which puts numbers in their order.
  [[nodiscard]] Effects sorted_effects() const;

  [[nodiscard]] std::int64_t processed() const;
  [[nodiscard]] std::int64_t dead_letters() const;
  /// Waits until that many rows are processed, and gives false sooner if one is a dead letter.
  [[nodiscard]] bool processes(std::int64_t rows) const;

  /// The value of an SQL expression for the event's row.
  [[nodiscard]] std::string field(EventId id, const std::string& expression) const;
  /// Every column of every row, to show that nothing changed.
  [[nodiscard]] Rows snapshot() const;

  TestDatabase db;
  Store store;
  CapturedLog log;
};

/// Replaces a PostgreSQL database with one that `CREATE DATABASE` makes from these `clauses`.
void recreate(const Connection& db, const std::string& clauses);

/// For `Script::after`: fails the first attempt at that payload, after its write.
std::function<void(const Delivery&, Transaction&)> fail_once_at(std::string payload);

}  // namespace onceward::test

/// Runs the rest of the test case once for each kind of handler, as `kind`.
#define WITH_EACH_KIND(kind)                                            \
  const Kind kind /* NOLINT(bugprone-macro-parentheses) */ =            \
      GENERATE(Kind::sets, Kind::adds, Kind::calls, Kind::calls_async); \
  INFO("with a handler that " << to_string(kind))
