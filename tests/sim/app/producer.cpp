// The program that appends events. The first worker does so too.

#include <algorithm>

#include "tests/sim/app/world.hpp"

namespace onceward::sim {
namespace {

using namespace std::chrono_literals;

struct ChangedItsMind {};

using OrderEffect = std::function<void(sqlite::Transaction&)>;

// In a transaction of the application's own, on a connection of its own.
Verdict once_in_own_transaction(World& world, const sqlite::Store& store, const std::string& id,
                                const OrderEffect& effect) {
  SQLite::Database db{database_file, SQLite::OPEN_READWRITE, busy_timeout.count()};
  world.connect(db);
  db.exec("PRAGMA synchronous = FULL; BEGIN IMMEDIATE");
  auto tx = store.join(db);
  int signals = 0;
  tx.after_commit([&] { ++signals; });
  Verdict verdict{};
  try {
    verdict = tx.once("shop", id, effect);
  } catch (const ChangedItsMind&) {
    // `once` has undone its own writes, so the rest of the transaction may commit.
    if (world.random.chance(0.5)) db.exec("COMMIT");
    throw;
  }
  tx.once("shop", id, [&](sqlite::Transaction&) {
    world.trace.fail("once has run its effect twice in a joined transaction");
  });
  db.exec("COMMIT");
  const int early_signals = signals;
  tx.committed();
  if (early_signals != 0 || signals != 1) {
    world.trace.fail("a joined transaction has not signalled once, after its commit");
  }
  return verdict;
}

// One transaction. It is repeated under `once` for as long as the store fails it.
void place_order(World& world, const sqlite::Store& store, bool joins) {
  const int count =
      std::min(world.events_left, world.random.between(1, world.plan.most_per_transaction));
  const bool rolls_back = world.random.chance(0.05);
  const std::string id = std::to_string(world.random.bits());
  for (;; world.scheduler.sleep(50ms)) {
    std::vector<Number> numbers;
    const OrderEffect effect = [&](sqlite::Transaction& tx) {
      numbers = append_events(world, tx, count);
      world.scheduler.point();
      if (rolls_back) throw ChangedItsMind{};
    };
    try {
      const Verdict verdict = joins ? once_in_own_transaction(world, store, id, effect)
                                    : store.once("shop", id, effect);
      if (verdict == Verdict::applied) world.ledger.note_committed(numbers);
      world.events_left -= std::min(count, world.events_left);
      return;
    } catch (const ChangedItsMind&) {
      world.ledger.note_rolled_back(numbers);
      return;
    } catch (const StoreError& error) {
      world.trace.note("cannot append: {}", error.what());
    } catch (const SQLite::Exception& error) {
      world.trace.note("cannot append: {}", error.what());
    }
  }
}

// The last number is for no group. Most of a transaction's events may be one tenant's import.
std::optional<std::string> draw_group(World& world, const NewEvent& event, std::size_t importer) {
  const Plan& plan = world.plan;
  const auto groups = static_cast<std::size_t>(plan.groups);
  std::size_t number =
      importer <= groups && world.random.chance(0.9) ? importer : world.random.below(groups + 1);
  if (event.options.key && !plan.mixes_groups_in_keys) {
    number = hash_text(0, *event.options.key) % (groups + 1);
  }
  return number < groups ? std::optional{group_name(number)} : std::nullopt;
}

}  // namespace

void produce(World& world, const sqlite::Store& store, bool joins) {
  const Plan& plan = world.plan;
  const Duration pause =
      plan.storm * std::min(plan.most_per_transaction, plan.events) / plan.events;
  while (world.events_left > 0) {
    place_order(world, store, joins);
    if (world.storm) world.scheduler.sleep(world.random.up_to(pause));
  }
}

NewEvent draw_event(World& world, std::size_t importer) {
  const Plan& plan = world.plan;
  Random& random = world.random;
  NewEvent event{random.chance(0.01) ? tags.back() : tags[random.below(tags.size() - 1)], ""};
  if (random.chance(plan.keyed)) event.options.key = fmt::format("k{}", random.below(plan.keys));
  if (plan.groups > 0) event.options.group = draw_group(world, event, importer);
  if (world.storm && random.chance(plan.delayed)) event.options.delay = random.up_to(500ms);
  if (random.chance(0.9)) event.options.headers[header::tenant] = random.one_of({"x", "x", "y"});
  if (world.storm && event.tag == tags.front() && random.chance(0.1)) {
    event.options.headers[header::begets] = "yes";
  }
  return event;
}

std::vector<Number> append_events(World& world, sqlite::Transaction& tx, int count) {
  const Plan& plan = world.plan;
  Random& random = world.random;
  std::vector<Number> numbers;
  const std::size_t importer = plan.groups > 0 ? random.between(0, 2 * plan.groups) : 0;
  while (std::ssize(numbers) < count) {
    NewEvent event = draw_event(world, importer);
    const std::size_t padding_bytes = random.chance(plan.large) ? random.below(24 << 20) : 0;
    numbers.push_back(world.ledger.append(tx, std::move(event), padding_bytes));
  }
  return numbers;
}

void run_producer(World& world, Program& program) {
  produce(world, world.open_store(&program.life()), world.plan.producer_joins);
  world.scheduler.sleep(24h);
}

}  // namespace onceward::sim
