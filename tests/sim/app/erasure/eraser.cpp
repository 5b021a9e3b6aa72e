// The program that erases at random, and the handlers' part in its races.

#include "tests/sim/app/world.hpp"

namespace onceward::sim {
namespace {

using namespace std::chrono_literals;

/// Any row's id, or none.
std::optional<EventId> draw_id(SQLite::Database& db, const char* ids) {
  SQLite::Statement row{db, fmt::format("SELECT * FROM ({}) ORDER BY random() LIMIT 1", ids)};
  return row.executeStep() ? EventId::parse(row.getColumn(0).getString()) : std::nullopt;
}

Erasure draw_erasure(World& world, SQLite::Database& db, const std::optional<EventId>& offered) {
  std::vector<EventId> ids;
  if (offered) ids.push_back(*offered);
  for (const char* source :
       {"SELECT event FROM deaths", "SELECT id FROM orders", "SELECT id FROM timers"}) {
    if (const std::optional<EventId> id = draw_id(db, source)) ids.push_back(*id);
  }
  if (const auto first = ids.empty() ? std::nullopt : world.ledger.number_with(ids.front())) {
    const Ledger::Given& given = world.ledger.given(*first);
    if (given.key && world.random.chance(0.5)) return {.key = given.key};
    if (given.group && world.random.chance(0.3)) return {.group = given.group};
  }
  return {.ids = std::move(ids)};
}

// It erases the event while its handler runs, or just after that has failed.
std::optional<EventId> await_offer(World& world) {
  Offer& offer = world.offer;
  offer = {.is_wanted = true};
  world.scheduler.wait(world.scheduler.now() + 2s, [&] { return !offer.is_wanted; });
  offer.is_wanted = false;
  world.scheduler.sleep(world.random.up_to(world.random.one_of({0ms, 30ms})));
  return offer.event;
}

void erase_once(World& world, const sqlite::Store& store) {
  if (!world.erasures.open_erasure()) {
    const auto offered = world.random.chance(0.7) ? await_offer(world) : std::nullopt;
    store.transact([&](sqlite::Transaction& tx) {
      world.erasures.open(tx.db(), draw_erasure(world, tx.db(), offered));
    });
  }
  if (world.storm) sometimes_crash_soon(world);
  world.erasures.carry_out(store);
}

}  // namespace

void run_eraser(World& world, Program& program) {
  const sqlite::Store store = world.open_store(&program.life());
  const std::optional<Erasure>& open = world.erasures.open_erasure();
  for (;;) {
    world.scheduler.sleep(world.random.up_to(open ? 200ms : world.plan.storm / 5));
    if (!world.storm && !open) break;
    try {
      erase_once(world, store);
    } catch (const StoreError& error) {
      world.trace.note("cannot erase: {}", error.what());
    } catch (const SQLite::Exception& error) {
      world.trace.note("cannot erase: {}", error.what());
    }
  }
  world.eraser_has_left = true;
  world.scheduler.sleep(24h);
}

bool offer_for_erasure(World& world, const EventId& event) {
  if (!world.offer.is_wanted || !world.random.chance(0.5)) return false;
  world.offer = {.event = event};
  return true;
}

void write_beside_call(World& world, const Program::Life& life, const Event& event) {
  if (!world.plan.has_erasure || !world.storm) return;
  const Number number = number_of(event);
  if (!world.random.chance(world.erasures.is_gone(number) ? 0.5 : 0.02)) return;
  life.store->transact([&](sqlite::Transaction& tx) {
    world.erasures.note_write(tx.db(), number, "its own transaction");
  });
}

}  // namespace onceward::sim
