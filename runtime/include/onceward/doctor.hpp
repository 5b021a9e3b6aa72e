#pragma once

#include <cstdint>
#include <memory>
#include <onceward/error.hpp>
#include <onceward/store.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace onceward {

struct Finding {
  enum class Kind : std::uint8_t {
    schema_behind,
    durability_off,
    dead_letters,
    blocked_key,
    no_worker,
    no_subscription,
    failing,
    paused,
    long_transaction,
    cleanup_overdue,
    large_tables,
    misdated,
    damaged,
    stalled,
    write_locked,
    shared_name,
    retention_differs,
    held,
    timers_overdue,
  };

  Kind kind{};
  /// Events are not arriving, or could be lost. Otherwise it is a warning.
  bool at_risk = false;
  std::optional<std::string> subscriber{};
  /// Sentences for people. Users' text in them is quoted, with its control characters escaped.
  std::string problem{};
  std::string cure{};
};

std::string_view to_string(Finding::Kind kind);

struct Diagnosis {
  std::vector<Finding> findings{};   ///< Those at risk come first. None if all is well.
  std::vector<std::string> notes{};  ///< Worth knowing, but nothing is wrong.

  [[nodiscard]] bool at_risk() const { return !findings.empty() && findings.front().at_risk; }
};

/// Names each problem and its cure. It changes nothing, but reads every row, so do not poll it.
/// Thread-safe. Throws `StoreError`.
Diagnosis doctor(const AnyStore& store);

/// Makes lost or changed indexes, triggers and functions anew, and rebuilds the state that follows
/// from the events. `onceward migrate` does this. It gives a sentence on each thing that it mended.
/// Throws `UnfitDatabase`, having changed nothing, if there is damage that it cannot mend.
std::vector<std::string> mend(const AnyStore& store);

/// The database lacks something that Onceward needs. Starting a relay throws this, and so does
/// opening a store that could not be used safely.
class UnfitDatabase : public StoreError {
 public:
  explicit UnfitDatabase(std::vector<Finding> findings);

  /// At least one.
  [[nodiscard]] const std::vector<Finding>& findings() const noexcept { return *findings_; }

 private:
  std::shared_ptr<const std::vector<Finding>> findings_;
};

/// What opening a store with `Migrate::never` throws if its tables are of an older release.
class SchemaBehind : public StoreError {
 public:
  SchemaBehind(int version, int needed);

  [[nodiscard]] int version() const noexcept { return version_; }
  [[nodiscard]] int needed() const noexcept { return needed_; }

 private:
  int version_;
  int needed_;
};

/// The diagnosis of a store that would not open.
Diagnosis doctor(const SchemaBehind& refusal);
Diagnosis doctor(const UnfitDatabase& refusal);

}  // namespace onceward
