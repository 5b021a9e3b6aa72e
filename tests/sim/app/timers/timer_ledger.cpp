#include "tests/sim/app/timers/timer_ledger.hpp"

#include <SQLiteCpp/VariadicBind.h>

#include <algorithm>

#include "runtime/event/event_format.hpp"

namespace onceward::sim {
namespace {

// It leaves alone the id that the library may have given the timer.
constexpr const char* upsert_by_hand = R"(
  INSERT INTO outbox_timers (name, due_at, event_tag, payload, ordering_key, group_key, headers)
  VALUES (?, ?, ?, ?, nullif(?, ''), nullif(?, ''), ?)
  ON CONFLICT (name) DO UPDATE SET
    due_at = excluded.due_at, event_tag = excluded.event_tag, payload = excluded.payload,
    ordering_key = excluded.ordering_key, group_key = excluded.group_key, headers = excluded.headers)";

constexpr const char* select_stored_timers =
    "SELECT json_group_array(json_array(name, due_at, payload)) FROM outbox_timers";

std::int64_t epoch_ms(Timestamp time) { return time.time_since_epoch().count(); }

/// Gives the id of the timer's event, or else no text.
std::string store_timer(const TimerClient& client, const NewEvent& event, Timestamp now) {
  if (client.library != nullptr) return client.library->append(event).str();
  const AppendOptions& options = event.options;
  SQLite::Statement upsert{*client.db, upsert_by_hand};
  SQLite::bind(upsert, options.timer.value(), epoch_ms(now + options.delay), event.tag,
               event.payload, options.key.value_or(""), options.group.value_or(""),
               detail::headers_column(options.headers).value_or("{}"));
  upsert.exec();
  return "";
}

bool cancel_stored(const TimerClient& client, const std::string& name) {
  if (client.library != nullptr) return client.library->cancel(name);
  return client.db->exec(fmt::format("DELETE FROM outbox_timers WHERE name = '{}'", name)) == 1;
}

}  // namespace

void TimerLedger::create_tables(SQLite::Database& db) {
  db.exec(R"(
    CREATE TABLE timers (name PRIMARY KEY, number, id, tag, key, payload, first_set_at, due_at);
    CREATE TABLE repeated_changes (number);
    CREATE TRIGGER note_firing AFTER INSERT ON outbox_events
    WHEN NEW.origin_id IS NULL AND NEW.event_tag NOT GLOB 'onceward.*' AND instr(NEW.payload, '"timer"')
    BEGIN
      SELECT timer_fires(NEW.payload, NEW.id, t.due_at, coalesce(t.id, NEW.id), EXISTS (
        SELECT 1 FROM orders WHERE t.name IS NULL AND number = NEW.payload ->> 'n'))
      FROM (SELECT 1) LEFT JOIN timers t ON t.payload = NEW.payload;
      INSERT INTO orders SELECT number, tag, key, NEW.id FROM timers WHERE payload = NEW.payload;
      DELETE FROM timers WHERE payload = NEW.payload;
    END)");
}

void TimerLedger::connect(SQLite::Database& db) {
  db.createFunction("timer_fires", 5, false, this,
                    [](sqlite3_context* call, int /*count*/, sqlite3_value** values) {
                      static_cast<TimerLedger*>(sqlite3_user_data(call))->check_firing(values);
                    });
}

Number TimerLedger::set(const TimerClient& client, NewEvent event,
                        const Ledger::Inherited& inherited) {
  const AppendOptions& options = event.options;
  const std::string name = options.timer.value();
  const Number number =
      ledger_->enrol(event, inherited, R"(,"timer":true)", client.library != nullptr);
  const auto time_of = [&](std::string_view column, std::string_view table) {
    SQLite::Statement row{*client.db,
                          fmt::format("SELECT {} FROM {} WHERE name = '{}'", column, table, name)};
    return row.executeStep() ? std::optional{Timestamp{Duration{row.getColumn(0).getInt64()}}}
                             : std::nullopt;
  };
  const Timestamp now = machine_->wall_time();
  const std::string id = store_timer(client, event, now);
  const Timestamp first_set = time_of("first_set_at", "timers").value_or(now);
  Timestamp due = now + options.delay;
  // After the clock was set back, the first setting may seem to be the later one.
  if (options.max_delay) due = std::min(due, std::min(first_set, now) + *options.max_delay);
  machine_->trace.note("sets {} to {} {} key {} group {}, due in {} ms", name, name_of(number),
                       event.tag, options.key.value_or("-"),
                       ledger_->given(number).group.value_or("-"), (due - now).count());
  if (time_of("due_at", "outbox_timers") != due) {
    machine_->trace.fail(
        fmt::format("{} is not due when its delay and its max delay say", name_of(number)), {name});
  }
  client.db->exec(
      fmt::format("REPLACE INTO timers VALUES ('{0}', {1}, "
                  "coalesce(nullif('{2}', ''), (SELECT id FROM timers WHERE name = '{0}')), "
                  "'{3}', nullif('{4}', ''), '{5}', {6}, {7})",
                  name, static_cast<std::int64_t>(number), id, event.tag, options.key.value_or(""),
                  event.payload, epoch_ms(first_set), epoch_ms(due)));
  latest_ = {name, due};
  return number;
}

void TimerLedger::cancel(const TimerClient& client, const std::string& name) {
  const bool answer = cancel_stored(client, name);
  const bool was_set =
      client.db->exec(fmt::format("DELETE FROM timers WHERE name = '{}'", name)) == 1;
  machine_->trace.note("cancels {} {}", name, answer ? "in time" : "in vain");
  if (answer != was_set) machine_->trace.fail("cancel has given the wrong answer", {name});
}

void TimerLedger::change_in_vain(const TimerClient& client, const std::string& name,
                                 Number cause) const {
  const auto stored = [&] { return client.db->execAndGet(select_stored_timers).getString(); };
  const std::string before = stored();
  if (machine_->random.chance(0.5)) {
    cancel_stored(client, name);
  } else {
    store_timer(client, {tags.front(), R"({"n":0,"timer":true})", {.timer = name}},
                machine_->wall_time());
  }
  if (stored() == before) return;
  // After a commit whose reply was lost, a `sets` handler runs again in a transaction that its
  // fence then stops. So only a change that commits is wrong. Until then both tables must agree.
  client.db->exec(fmt::format(
      "INSERT INTO repeated_changes VALUES ({0}); "
      "DELETE FROM timers WHERE name = '{1}'; DELETE FROM outbox_timers WHERE name = '{1}'",
      static_cast<std::int64_t>(cause), name));
}

void TimerLedger::judge(SQLite::Database& db) const {
  if (SQLite::Statement changes{db, "SELECT * FROM repeated_changes"}; changes.executeStep()) {
    const std::string name = name_of(Number{changes.getColumn(0).getInt64()});
    machine_->trace.fail(name + " has changed a timer when it was run again", {name});
  }
  if (db.execAndGet("SELECT count(*) FROM outbox_timers").getInt() > 0) {
    machine_->trace.fail("a timer is left, though it was cancelled or has fired");
  }
}

void TimerLedger::note_clock() {
  clock_has_shown_ = std::max(clock_has_shown_, machine_->wall_time());
}

// The values are those of the call in `note_firing`.
void TimerLedger::check_firing(sqlite3_value** values) {
  const Number number = number_in(text_of(values[0]));
  const std::string name = name_of(number);
  const auto check = [&](bool holds, std::string_view otherwise) {
    if (!holds) machine_->trace.fail(fmt::format("the timer of {} {}", name, otherwise), {name});
  };
  machine_->trace.note("fires {} as {}", name, text_of(values[1]));
  check(sqlite3_value_int(values[4]) == 0, "fires twice");
  check(sqlite3_value_type(values[2]) != SQLITE_NULL,
        "fires, though it was replaced, cancelled, erased or rolled back");
  note_clock();
  check(sqlite3_value_int64(values[2]) <= epoch_ms(clock_has_shown_), "fires early");
  check(text_of(values[1]) == text_of(values[3]), "fires with another id than append gave");
  ledger_->note_id(number, EventId::parse(text_of(values[1])).value());
}

}  // namespace onceward::sim
