#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/store/backend.hpp"

namespace onceward::detail {

/// A statement for another program to run on a connection of its own. Each value is text.
struct ForeignSql {
  std::string sql;
  std::vector<std::string> values{};
};

/// What that program runs around a handler, in one transaction. It commits only if all succeed.
struct EffectScript {
  std::vector<ForeignSql> first{};
  /// It follows `first`, and gives the keys of the receipts that were new.
  std::optional<ForeignSql> receipts{};
  /// They fail if a lease was lost, or if the handler has ended the transaction.
  std::vector<ForeignSql> last{};
  /// They follow a failure, and themselves fail if the handler has ended the transaction.
  std::vector<ForeignSql> undo{};
};

struct EffectTerms {
  std::vector<RowRef> rows{};
  std::optional<Consumer> consumer{};  ///< If the events get receipts.
  std::vector<std::string> receipt_keys{};
  std::optional<EventId> follows{};  ///< A row that must be processed before these are.
  Session::Finish how = Session::Finish::processed;
  bool drops_appends = false;  ///< As in `Session::begin_dropping_appends`.
  Duration timeout{};
  /// The program runs a statement that starts with `PREPARE` only once on each connection.
  bool may_prepare = false;
  bool is_shared = false;  ///< The run's scripts may share a transaction.
  bool is_first = true;    ///< Of a run's scripts, which such a program runs on one connection.
};

/// An error as that program has met it.
struct ForeignError {
  std::string text{};
  std::string code{};  ///< The database's, or empty if it is not the database's error.
};

enum class SqlFault : std::uint8_t {
  other,
  contention,
  outage,
  ended_early,  ///< If it is the error of `last` or `undo`, the handler has ended the transaction.
  swallowed,    ///< The transaction had failed before.
};

enum class RowFate : std::uint8_t { leased, processed, taken_over };

/// Lets another program commit an effect together with its receipt and its settle. Thread-safe.
class DelegationBackend {
 public:
  DelegationBackend() = default;
  DelegationBackend(const DelegationBackend&) = delete;
  DelegationBackend& operator=(const DelegationBackend&) = delete;
  virtual ~DelegationBackend() = default;

  /// The schema that has the outbox, or empty if the database has no schemas.
  [[nodiscard]] virtual std::string schema() const = 0;
  /// The most connections that the other program should open.
  [[nodiscard]] virtual std::size_t connections() const = 0;

  /// Waits for the right to one of those, as a transaction with these options would for one of the
  /// store's own. It ends when it is let go, or the session is aborted. Throws `StoreError`.
  virtual std::shared_ptr<const void> reserve_connection(const SessionOptions& session) = 0;

  /// How many scripts may share a transaction just now.
  virtual std::size_t most_shared_scripts() { return std::numeric_limits<std::size_t>::max(); }

  virtual EffectScript script_for(const EffectTerms& terms) = 0;
  virtual SqlFault fault_of(const ForeignError& error) = 0;
  /// What has become of each row under its fence, by what is committed.
  virtual std::vector<RowFate> fates_of(std::span<const RowRef> rows) = 0;
};

}  // namespace onceward::detail
