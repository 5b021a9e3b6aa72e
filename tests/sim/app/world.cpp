#include "tests/sim/app/world.hpp"

#include "runtime/transaction/store_core.hpp"
#include "stores/sqlite/outbox.hpp"

namespace onceward::sim {
namespace {

using namespace std::chrono_literals;

// `open` looks for the file in the real file system, and would create one that it does not find.
constexpr const char* file_name = "/dev/null";

void ask_if_refused(sqlite3_context* call, int /*count*/, sqlite3_value** values) {
  const auto text = [&](int at) {
    const auto* bytes = reinterpret_cast<const char*>(sqlite3_value_text(values[at]));
    return std::string_view{bytes != nullptr ? bytes : ""};
  };
  const World& world = *static_cast<World*>(sqlite3_user_data(call));
  sqlite3_result_int(call, world.refuses && world.refuses(text(0), number_in(text(1))));
}

void reach(World& world, Program::Life& life, Failpoint point) {
  using enum Failpoint;
  world.scheduler.point();
  const bool after_a_commit = point == after_commit || point == after_effect_commit ||
                              point == after_claim || point == after_settle ||
                              point == after_subscribe || point == after_cleanup;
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

}  // namespace

sqlite::Store World::open_store(Program::Life* life) {
  const detail::SharedEnv env = env_for(scheduler.process());
  const sqlite::Options options{.busy_timeout = 5s, .on_connect = [this](SQLite::Database& db) {
                                  db.createFunction("refused", 2, false, this, ask_if_refused);
                                }};
  for (;; scheduler.sleep(100ms)) {
    try {
      sqlite::Store store = sqlite::open(file_name, options, env);
      if (life == nullptr) return store;
      for (int at = 0; at <= static_cast<int>(Failpoint::before_restart); ++at) {
        const auto point = static_cast<Failpoint>(at);
        env->instruments().arm(point, [this, life, point] { reach(*this, *life, point); });
      }
      store = sqlite::Store{std::make_shared<detail::StoreCore>(watch_over(*this, *life, store))};
      return with_break(broken, store);
    } catch (const StoreError& error) {
      trace.note("cannot open the store: {}", error.what());
    }
  }
}

}  // namespace onceward::sim
