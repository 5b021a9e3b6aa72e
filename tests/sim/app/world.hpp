#pragma once

#include <deque>
#include <list>
#include <onceward/relay.hpp>

#include "runtime/store/backend.hpp"
#include "tests/sim/app/ledger.hpp"
#include "tests/sim/breaks.hpp"

namespace onceward::sim {

struct World;

/// A program that is started again whenever it ends, and what is known of its present process.
struct Program {
  std::string name;
  std::function<void(World&, Program&)> main;
  int index = 0;  ///< Among those of its sort.
  bool is_worker = false;

  /// All of this starts anew with each process.
  struct Life {
    Process* process = nullptr;
    const AnyRelay* relay = nullptr;  ///< While it runs.
    bool told_to_stop = false;
    bool stopped = false;
    SteadyTime log_blocked_until{};
    SteadyTime observer_blocked_until{};
    bool loses_next_reply = false;
    int actor_crashes_left = 0;

    struct Lease {
      bool suspect = false;
      bool on_trial = false;
    };
    /// How it last claimed each subscriber's events.
    std::map<std::pair<std::string, Number>, Lease> leases{};
    struct Call {
      const SubscriberPlan* subscriber;
      std::stop_token stop;
      SteadyTime deadline;
      Lease lease;
      std::size_t bytes = 0;
    };
    std::list<Call> calls{};
  };
  std::deque<Life> lives{};
  SteadyTime start_at{};

  [[nodiscard]] Life& life() { return lives.back(); }
  [[nodiscard]] bool is_running() const { return !lives.empty() && lives.back().process->alive; }
};

/// What one subscriber does to every event, while the others are watched.
enum class Vice : std::uint8_t { fails, hangs, hangs_deaf, dawdles, cannot_settle };

/// All that the simulated programs share with the scenario that drives them.
struct World : Machine {
  World(const Plan& drawn, std::uint64_t seed, Break chosen, bool whole_trace)
      : Machine{seed, drawn.machine, whole_trace}, plan{drawn}, broken{chosen} {}

  /// Opens the store for the calling process, and tries until that works.
  sqlite::Store open_store(Program::Life* life);

  Plan plan;
  Break broken;
  Ledger ledger{plan, trace};
  std::deque<Program> programs;

  /// Producers, the operator and handlers do their random work only during it.
  bool storm = false;
  bool late_subscriber_is_deployed = false;
  bool operator_has_left = false;
  bool keys_were_deleted = false;
  int events_left = plan.events;
  const SubscriberPlan* faulty = nullptr;
  Vice vice = Vice::fails;
  /// How often the faulty subscriber has hung with the write lock.
  int hangs_with_lock = 0;
  /// Whether the application's trigger refuses to let a row be processed.
  std::function<bool(std::string_view subscriber, Number)> refuses;
  std::uint64_t claims = 0;
  std::uint64_t handler_faults = 0;
};

// programs.cpp
void run_worker(World& world, Program& program);
void run_producer(World& world, Program& program);
void run_operator(World& world, Program& program);
/// Starts each program, and again after each death. It runs for ever, on a thread of its own.
void keep_programs_running(World& world);
/// Appends that many events with the plan's mix of keys.
std::vector<Number> append_events(World& world, sqlite::Transaction& tx, int count);

// handlers.cpp
void add_handler(World& world, Program::Life& life, Relay<sqlite::Driver>& relay,
                 const SubscriberPlan& subscriber, const HandlerPlan& handler);

// watched_backend.cpp
/// Traces claims and settles, and checks that they keep to their bounds.
std::unique_ptr<detail::Backend> watch_over(World& world, Program::Life& life,
                                            const AnyStore& store);

// faults.cpp
/// Injects the plan's faults for the length of its storm, and then ends them.
void blow_storm(World& world);
void end_faults(World& world);

}  // namespace onceward::sim
