#pragma once

#include <onceward/operations.hpp>

#include "tests/sim/app/ledger.hpp"

namespace onceward::sim {

/// The judge of what `erase` deletes and leaves. One erasure is open at a time. Triggers check each
/// row that its process deletes, and record the event in the table `erased`, in the same commit.
class ErasureLedger {
 public:
  ErasureLedger(const Ledger& ledger, Machine& machine) : ledger_{&ledger}, machine_{&machine} {}

  static void create_tables(SQLite::Database& db);
  /// Each connection that deletes events, timers or receipts needs this.
  void connect(SQLite::Database& db);

  /// Notes the events and the timers that it selects now.
  void open(SQLite::Database& db, Erasure erasure);
  [[nodiscard]] const std::optional<Erasure>& open_erasure() const { return open_; }
  /// Calls `erase`, and fails the run if that leaves a trace. If it throws, dies or is outrun, the
  /// erasure stays open.
  void carry_out(const sqlite::Store& store);

  /// Whether `erase` has returned for it.
  [[nodiscard]] bool is_gone(Number number) const { return gone_.contains(number); }
  /// A handler is writing for the event. If that is gone, the transaction must not commit.
  void note_write(SQLite::Database& db, Number number, std::string_view how) const;

  /// When all has been delivered. Gives the events of which `erase` has deleted anything.
  std::set<Number> judge(SQLite::Database& db) const;

 private:
  [[nodiscard]] bool selects(Number number, std::string_view id) const;
  [[nodiscard]] Number check_deletion(std::string_view headers, std::string_view id) const;
  void check_no_trace(SQLite::Database& db) const;

  const Ledger* ledger_;
  Machine* machine_;
  std::optional<Erasure> open_;
  const Process* eraser_ = nullptr;
  std::set<Number> doomed_;
  std::set<Number> gone_;
};

}  // namespace onceward::sim
