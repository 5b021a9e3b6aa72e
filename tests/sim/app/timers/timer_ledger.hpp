#pragma once

#include "tests/sim/app/ledger.hpp"

namespace onceward::sim {

/// A client's open transaction. With no `library`, the client uses plain SQL.
struct TimerClient {
  SQLite::Database* db = nullptr;
  sqlite::Transaction* library = nullptr;
};

/// The application's own record of the timers that are set, and the judge of each firing. Its table
/// `timers` changes in the transaction that sets, cancels, fires or erases one. The event of a
/// timer that fires goes into the `Ledger`, like any other.
class TimerLedger {
 public:
  TimerLedger(Ledger& ledger, Machine& machine) : ledger_{&ledger}, machine_{&machine} {}

  static void create_tables(SQLite::Database& db);
  /// Each connection that appends events needs this.
  void connect(SQLite::Database& db);

  /// The event names its timer, and has no payload yet.
  Number set(const TimerClient& client, NewEvent event, const Ledger::Inherited& inherited = {});
  void cancel(const TimerClient& client, const std::string& name);
  /// Sets or cancels a timer where that must change nothing.
  void change_in_vain(const TimerClient& client, const std::string& name, Number cause) const;

  /// When all have fired.
  void judge(SQLite::Database& db) const;

  /// Call it before the clock jumps.
  void note_clock();

  /// The name that was set last, and when that is due. It may have been rolled back.
  [[nodiscard]] const std::pair<std::string, Timestamp>& latest() const { return latest_; }

 private:
  void check_firing(sqlite3_value** values);

  Ledger* ledger_;
  Machine* machine_;
  Timestamp clock_has_shown_{};
  std::pair<std::string, Timestamp> latest_;
};

}  // namespace onceward::sim
