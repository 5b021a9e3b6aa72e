// The subscribers that hear of dead letters, and the judge of what they were told.
// A trigger records each death in its own commit, so no requeue, discard or rebuild hides one.

#include "tests/sim/app/handler_call.hpp"

namespace onceward::sim {
namespace {

constexpr const char* select_mistold_deaths = R"(
  SELECT event, coalesce(subscriber, 'nobody'), sum(died), sum(told)
  FROM (SELECT *, 1 AS died, 0 AS told FROM deaths UNION ALL SELECT *, 0, 1 FROM notices)
  GROUP BY event, subscriber, tag, attempts HAVING sum(died) <> sum(told))";

constexpr const char* select_miscompensated_deaths = R"(
  SELECT event, subscriber, max(died), sum(told)
  FROM (SELECT event, subscriber, 1 AS died, 0 AS told FROM deaths_to_undo
        UNION ALL SELECT event, subscriber, 0, 1 FROM compensations)
  WHERE subscriber = ? GROUP BY event HAVING sum(told) <> max(died))";

// These handlers fail often, so that the events which tell of deaths die too.
void record_death(World& world, sqlite::Transaction& tx, std::string_view table,
                  const DeadLetter& letter, const Headers& headers) {
  const std::optional<Number> number = world.ledger.number_with(letter.event_id);
  if (!number) world.trace.fail("the death of an event " + letter.tag + " has made a further one");
  world.ledger.check_headers(*number, headers);
  const std::string subscriber = letter.subscriber.value_or("");
  world.trace.note("adds to its {} that {} has died for '{}'", table, name_of(*number), subscriber);
  tx.db().exec(fmt::format("INSERT INTO {} VALUES ('{}', nullif('{}', ''), '{}', {})", table,
                           letter.event_id.str(), subscriber, letter.tag, letter.attempts));
  world.erasures.note_write(tx.db(), *number, table);
  world.scheduler.point();
  if (!world.storm || world.random.chance(0.7)) return;
  ++world.handler_faults;
  throw_any(world.random, mark_of(*number));
}

// The death of an erased event need not be told.
void expect_no_mismatch(World& world, SQLite::Statement& mismatches, std::string_view what,
                        const std::set<Number>& erased) {
  while (mismatches.executeStep()) {
    const EventId id = EventId::parse(mismatches.getColumn(0).getString()).value();
    const Number number = world.ledger.number_with(id).value();
    const int died = mismatches.getColumn(2).getInt();
    const int told = mismatches.getColumn(3).getInt();
    if (told < died && erased.contains(number)) continue;
    world.trace.fail(
        fmt::format("for {}, {} has {} deaths, but {} {}", mismatches.getColumn(1).getString(),
                    name_of(number), died, told, what),
        {name_of(number)});
  }
}

}  // namespace

void create_death_tables(SQLite::Database& db) {
  db.exec(R"(
    CREATE TABLE deaths (event, subscriber, tag, attempts);
    CREATE TABLE deaths_to_undo (event, subscriber);
    CREATE TABLE notices AS SELECT * FROM deaths;
    CREATE TABLE compensations AS SELECT * FROM deaths;
    CREATE TRIGGER record_death AFTER UPDATE OF failed_at ON outbox_events
    WHEN OLD.failed_at IS NULL AND NEW.failed_at IS NOT NULL AND NEW.event_tag NOT GLOB 'onceward.*'
    BEGIN
      INSERT INTO deaths
      VALUES (coalesce(NEW.origin_id, NEW.id), NEW.subscriber, NEW.event_tag, NEW.attempts);
      INSERT INTO deaths_to_undo
      SELECT coalesce(NEW.origin_id, NEW.id), NEW.subscriber WHERE NEW.had_before IS NOT 1;
    END)");
}

void add_undertaker(World& world, Relay<sqlite::Driver>& relay) {
  relay.on<DeadLetter>(undertaker)
      .adds([&world](const DeadLetter& letter, sqlite::Transaction& tx, const Delivery& delivery) {
        record_death(world, tx, "notices", letter, delivery.event().headers);
      });
}

void add_on_dead(World& world, const HandledEvents& handled, const SubscriberPlan& subscriber) {
  handled.on_dead([&](const Event& event, const DeadLetter& letter, sqlite::Transaction& tx) {
    if (letter.subscriber != subscriber.name ||
        world.ledger.number_with(event.id) != number_of(event)) {
      world.trace.fail("on_dead of " + subscriber.name + " has got another's event");
    }
    record_death(world, tx, "compensations", letter, event.headers);
  });
}

void judge_deaths(World& world, SQLite::Database& db, const std::set<Number>& erased) {
  if (world.plan.has_undertaker) {
    SQLite::Statement mistold{db, select_mistold_deaths};
    expect_no_mismatch(world, mistold, "dead-letter events", erased);
  }
  for (const SubscriberPlan& each : world.plan.subscribers) {
    if (!each.mourns) continue;
    SQLite::Statement miscompensated{db, select_miscompensated_deaths};
    miscompensated.bind(1, each.name);
    expect_no_mismatch(world, miscompensated, "effects of on_dead", erased);
  }
}

}  // namespace onceward::sim
