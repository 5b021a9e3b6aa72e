#pragma once

#include <cstdint>
#include <onceward/store.hpp>
#include <optional>
#include <string>
#include <vector>

namespace onceward::detail {

/// What a store reports for `doctor`, beyond its census. It judges none of it.
struct StoreFacts {
  /// A subscriber's keys that have events waiting behind their first, and the worst of them.
  struct BlockedKeys {
    std::string subscriber;
    std::int64_t keys = 0;
    std::int64_t waiting = 0;
    std::string key;
    EventId first;
    Timestamp due_at;  ///< Of that first event.
  };
  /// A setting under which a crash can lose what was committed.
  struct UnsafeSetting {
    std::string setting;
    std::string cure;
  };
  /// The oldest of the other transactions that keep dead rows from being vacuumed.
  struct Transaction {
    std::int64_t pid = 0;
    std::string user;
    Timestamp started_at;
  };
  /// A table that cleanup covers. `oldest` is among the first rows that it could delete.
  struct Retained {
    std::string table;
    Duration retention;
    std::optional<Timestamp> oldest;
  };
  /// The rows in which a column is not in epoch milliseconds.
  struct Misdated {
    std::int64_t rows = 0;
    EventId example{};
  };

  Misdated wrong_created_at{};
  Misdated wrong_available_at{};  ///< Of pending rows, which would never be due.
  std::vector<BlockedKeys> behind_dead_letters{};
  /// Due events, behind one that is delayed on purpose until over `too_long` after they were due.
  std::vector<BlockedKeys> behind_delays{};
  Retention retention{};
  std::vector<UnsafeSetting> unsafe_settings{};
  std::optional<Transaction> oldest_transaction{};
  std::vector<Retained> retained{};
  /// Onceward's tables with their indexes. None if the database cannot tell.
  std::optional<std::int64_t> outbox_bytes{};
  std::int64_t database_bytes = 0;
  /// As `sqlite3_libversion_number` gives it.
  std::optional<int> sqlite_version{};
};

}  // namespace onceward::detail
