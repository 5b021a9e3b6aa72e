#include "tests/sim/app/world.hpp"

#include "runtime/transaction/store_core.hpp"
#include "stores/sqlite/outbox.hpp"

namespace onceward::sim {
namespace {

using namespace std::chrono_literals;

void ask_if_refused(sqlite3_context* call, int /*count*/, sqlite3_value** values) {
  const World& world = *static_cast<World*>(sqlite3_user_data(call));
  sqlite3_result_int(
      call, world.refuses && world.refuses(text_of(values[0]), number_in(text_of(values[1]))));
}

void reach(World& world, Program::Life& life, Failpoint point) {
  using enum Failpoint;
  world.scheduler.point();
  const bool after_a_commit = point == after_commit || point == after_effect_commit ||
                              point == after_claim || point == after_settle ||
                              point == after_subscribe || point == after_cleanup ||
                              point == after_firing;
  if (after_a_commit && std::exchange(life.loses_next_reply, false)) {
    world.trace.fault("the reply to a commit is lost");
    throw CommitUnknown{"the reply was lost"};
  }
  const bool in_an_actor = point != before_commit && point != after_commit &&
                           point != before_subscribe && point != after_subscribe;
  if (in_an_actor && life.actor_crashes_left > 0 && world.random.chance(0.3)) {
    --life.actor_crashes_left;
    world.trace.fault("an actor meets a bug");
    throw std::logic_error{"a bug"};
  }
}

sqlite::Store with_middleware(const Plan& plan, sqlite::Store store) {
  if (!plan.has_middleware) return store;
  store.around([](std::span<NewEvent> events, const Next& next) {
    for (NewEvent& event : events) event.options.headers[header::stamp] = "yes";
    next();
  });
  return store;
}

}  // namespace

bool Program::Life::counts(const Call& call, SteadyTime now) const {
  if (call.stop.stop_requested() || now > call.deadline) return false;
  if (!call.subscriber->renews()) return true;
  for (const auto& last : call.leases) {
    for (const Lease* lease = last.get(); lease != nullptr; lease = lease->rival.get()) {
      if (now >= lease->sure_until || lease->disturbances != process->disturbances) return false;
    }
  }
  return true;
}

void World::connect(SQLite::Database& db) {
  db.createFunction("refused", 2, false, this, ask_if_refused);
  connect_flow_ledger(*this, db);
  timers.connect(db);
  erasures.connect(db);
}

sqlite::Store World::open_store(Program::Life* life) {
  const detail::SharedEnv env = env_for(scheduler.process());
  const sqlite::Options options{.busy_timeout = busy_timeout,
                                .on_connect = [this](SQLite::Database& db) { connect(db); }};
  for (;; scheduler.sleep(100ms)) {
    try {
      sqlite::Store store = sqlite::open(database_file, options, env);
      store = sqlite::Store{std::make_shared<detail::StoreCore>(watch_flow(*this, life, store))};
      if (life == nullptr) return with_middleware(plan, store);
      for (int at = 0; at <= static_cast<int>(Failpoint::after_firing); ++at) {
        const auto point = static_cast<Failpoint>(at);
        env->instruments().arm(point, [this, life, point] { reach(*this, *life, point); });
      }
      store = sqlite::Store{std::make_shared<detail::StoreCore>(watch_over(*this, *life, store))};
      return with_middleware(plan, with_break(broken, store));
    } catch (const StoreError& error) {
      trace.note("cannot open the store: {}", error.what());
    }
  }
}

}  // namespace onceward::sim
