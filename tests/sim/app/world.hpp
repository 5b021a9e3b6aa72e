#pragma once

#include <deque>
#include <list>
#include <onceward/operations.hpp>
#include <onceward/relay.hpp>

#include "runtime/store/backend.hpp"
#include "tests/sim/app/erasure/erasure_ledger.hpp"
#include "tests/sim/app/flow/flow_ledger.hpp"
#include "tests/sim/app/ledger.hpp"
#include "tests/sim/app/timers/timer_ledger.hpp"
#include "tests/sim/breaks.hpp"

namespace onceward::sim {

struct World;

// `open` looks for the file in the real file system, and would create one that it does not find.
inline constexpr const char* database_file = "/dev/null";
inline constexpr Duration busy_timeout = std::chrono::seconds{5};

/// A program that is started again whenever it ends, and what is known of its present process.
struct Program {
  std::string name;
  std::function<void(World&, Program&)> main;
  int index = 0;  ///< Among those of its sort.
  bool is_worker = false;

  /// All of this starts anew with each process.
  struct Life {
    Process* process = nullptr;
    const AnyRelay* relay = nullptr;       ///< While it runs.
    const sqlite::Store* store = nullptr;  ///< A worker's.
    bool told_to_stop = false;
    bool stopping = false;
    bool stopped = false;
    /// `Delivery::stopping`, once a handler has run.
    std::optional<std::stop_token> stopping_token{};
    /// Those of the process's threads that end `Pending`s.
    std::size_t own_threads = 0;
    std::vector<sqlite::Pending> kept_for_ever{};
    SteadyTime log_blocked_until{};
    SteadyTime observer_blocked_until{};
    bool loses_next_reply = false;
    int actor_crashes_left = 0;

    struct Lease {
      bool suspect = false;
      bool on_trial = false;
      /// Until then the relay cannot think it lost, unless the process is disturbed again.
      SteadyTime sure_until{};
      int disturbances = 0;
      bool is_settled = false;
      /// One on the same event that the relay still held. A call may be made under either.
      std::shared_ptr<const Lease> rival{};
    };
    /// How it last claimed each subscriber's events, to run them.
    std::map<std::pair<std::string, Number>, std::shared_ptr<Lease>> leases{};
    struct Call {
      const SubscriberPlan* subscriber;
      std::stop_token stop;
      SteadyTime deadline;
      /// One for each event. The relay gives a batch up when any of them is lost.
      std::vector<std::shared_ptr<const Lease>> leases{};
      std::size_t bytes = 0;
    };
    /// Whether the relay must still count the call. A token fires a moment after the relay gives
    /// up.
    [[nodiscard]] bool counts(const Call& call, SteadyTime now) const;
    std::list<Call> calls{};
  };
  std::deque<Life> lives{};
  SteadyTime start_at{};

  [[nodiscard]] Life& life() { return lives.back(); }
  [[nodiscard]] bool is_running() const { return !lives.empty() && lives.back().process->alive; }
};

/// What one subscriber does to every event, while the others are watched.
enum class Vice : std::uint8_t { fails, hangs, hangs_deaf, dawdles, cannot_settle };

inline constexpr int long_call_leases = 3;

/// An event over which the first handler takes `long_call_leases`, unless its token fires.
struct LongCall {
  const SubscriberPlan* subscriber = nullptr;
  Number number{};
  Process* process = nullptr;  ///< Once the handler has started.
  std::stop_token stop{};
  Duration lease{};  ///< As it was last claimed.
};

/// Holds the next claim for a projection back from its worker, until a rebuild has reset that.
struct Ambush {
  const SubscriberPlan* projection = nullptr;
  bool is_sprung = false;
};

/// The eraser may wait for a handler to offer it the event that it is running.
struct Offer {
  bool is_wanted = false;
  std::optional<EventId> event{};
};

/// All that the simulated programs share with the scenario that drives them.
struct World : Machine {
  World(const Plan& drawn, std::uint64_t seed, Break chosen, bool whole_trace)
      : Machine{seed, drawn.machine, whole_trace}, plan{drawn}, broken{chosen} {}

  /// Opens the store for the calling process, and tries until that works.
  sqlite::Store open_store(Program::Life* life);
  /// Gives a connection the functions that the application's triggers call.
  void connect(SQLite::Database& db);

  Plan plan;
  Break broken;
  Ledger ledger{plan, trace};
  FlowLedger flow{plan, *this};
  TimerLedger timers{ledger, *this};
  ErasureLedger erasures{ledger, *this};
  std::deque<Program> programs;

  /// Producers, the operator and handlers do their random work only during it.
  bool storm = false;
  bool late_subscriber_is_deployed = false;
  bool operator_has_left = false;
  bool eraser_has_left = !plan.has_erasure;
  bool keys_were_deleted = false;
  int events_left = plan.events;
  const SubscriberPlan* faulty = nullptr;
  Vice vice = Vice::fails;
  LongCall long_call;
  Ambush ambush;
  Offer offer;
  /// The operator has begun it, and it has not worked yet.
  std::optional<LimitChange> limit_change;
  /// By subscriber, until when all that its handlers call is down.
  std::map<std::string, SteadyTime> outages;
  /// How often the faulty subscriber has hung with the write lock.
  int hangs_with_lock = 0;
  /// Whether the application's trigger refuses to let a row be processed.
  std::function<bool(std::string_view subscriber, Number)> refuses;
  std::uint64_t claims = 0;
  std::uint64_t handler_faults = 0;
};

// programs.cpp
/// Starts each program, and again after each death. It runs for ever, on a thread of its own.
void keep_programs_running(World& world);

// worker.cpp
void run_worker(World& world, Program& program);

// operator.cpp
void run_operator(World& world, Program& program);

// producer.cpp
void run_producer(World& world, Program& program);
/// Appends until the plan has no events left.
void produce(World& world, const sqlite::Store& store, bool joins);
/// One with the plan's mix of tags, keys and groups. It mostly has the group `importer`, if there
/// is one of that number.
NewEvent draw_event(World& world, std::size_t importer = SIZE_MAX);
/// Appends that many of those.
std::vector<Number> append_events(World& world, sqlite::Transaction& tx, int count);

// handlers.cpp
using Subscribed = Subscription<sqlite::Driver, Event>;
using HandledEvents = Handled<sqlite::Driver, Event>;
void add_handler(World& world, Program::Life& life, Relay<sqlite::Driver>& relay,
                 const SubscriberPlan& subscriber, const HandlerPlan& handler);

// async_handlers.cpp
HandledEvents add_async_handler(World& world, Program::Life& life, Subscribed on,
                                const SubscriberPlan& subscriber, Kind kind);

// deaths.cpp
void create_death_tables(SQLite::Database& db);
void add_undertaker(World& world, Relay<sqlite::Driver>& relay);
void add_on_dead(World& world, const HandledEvents& handled, const SubscriberPlan& subscriber);
/// When all has been delivered, checks what the companions were told against the deaths.
void judge_deaths(World& world, SQLite::Database& db, const std::set<Number>& erased);

// long_calls.cpp
enum class Upset : std::uint8_t { none, crash, freeze, lease_taken };
/// Has an idle subscriber whose leases are renewed make a `LongCall`, and upsets that.
void try_long_call(World& world, const sqlite::Store& store, const SubscriberPlan& subscriber,
                   Upset upset);

// watched_backend.cpp
/// Traces claims and settles, and checks that they keep to their bounds.
std::unique_ptr<detail::Backend> watch_over(World& world, Program::Life& life,
                                            const AnyStore& store);

// flow/watched_flow.cpp
/// Tells `World::flow` of claims, settles and breakers, and checks the turns. Only a store with a
/// `life` may claim.
std::unique_ptr<detail::Backend> watch_flow(World& world, const Program::Life* life,
                                            const AnyStore& store);
/// With these two, it also hears of each lease that ends.
void create_lease_trigger(SQLite::Database& db);
void connect_flow_ledger(World& world, SQLite::Database& db);

// flow/steering.cpp
/// Tries `World::limit_change` again, or else makes a new one.
void change_limits(World& world, Operations& operations);
void resume(World& world, Operations& operations, const SubscriberPlan& subscriber);

// timers/timer_clients.cpp
void run_timer_clients(World& world, Program& program);
void change_timer_in_handler(World& world, sqlite::Transaction& tx, const Event& cause,
                             Ledger::Begetting begetting);
/// Once the workers are healthy, waits until all timers have fired. None may be long overdue.
void await_timers(World& world, const sqlite::Store& store);
/// Idle workers must fire a timer of the tag on time, whichever client has set it.
void try_timers(World& world, const sqlite::Store& store, const SubscriberPlan& subscriber,
                const std::string& tag);

// erasure/eraser.cpp
void run_eraser(World& world, Program& program);
/// Says whether the eraser takes it.
bool offer_for_erasure(World& world, const EventId& event);
/// A `calls` handler may make a transaction of its own.
void write_beside_call(World& world, const Program::Life& life, const Event& event);

// faults.cpp
/// If the plan has crashes, one may strike the calling process at one of its next points.
void sometimes_crash_soon(World& world);
/// Injects the plan's faults for the length of its storm, and then ends them.
void blow_storm(World& world);
void end_faults(World& world);

}  // namespace onceward::sim
