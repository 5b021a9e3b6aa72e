#pragma once

#include <onceward/options.hpp>
#include <string>
#include <vector>

#include "tests/sim/machine/machine.hpp"

namespace onceward::sim {

enum class Kind : std::uint8_t {
  sets,
  adds,
  calls,
  commits,  ///< A `calls` handler that ends with `Call::commit`.
};

struct HandlerPlan {
  std::string tag;  ///< Exact, or a prefix and `*`.
  Kind kind = Kind::calls;
  bool batch = false;
};

struct SubscriberPlan {
  std::string name;
  SubscriberOptions options{};
  std::vector<HandlerPlan> handlers{};
  /// It comes with a deploy in the middle of the run, and asks for the history.
  bool late = false;

  /// Null if it does not subscribe to the tag.
  [[nodiscard]] const HandlerPlan* handler_for(std::string_view tag) const;
};

enum class Fault : std::uint8_t {
  crash,
  freeze,
  clock_jump,
  lost_reply,
  full_disk,
  io_error,
  power_loss,
  no_threads,
  blocked_log,
  blocked_observer,
  actor_crash,
  refused_settle,
  restart,
};
inline constexpr std::size_t fault_kinds = static_cast<std::size_t>(Fault::restart) + 1;

/// How likely a handler is to do each of these for an event, while faults are on.
struct Mischief {
  double fails = 0;
  double dawdles = 0;
  double hangs = 0;
  double kills = 0;  ///< Such an event does so on every attempt.
};

/// All that a seed decides before its run.
struct Plan {
  explicit Plan(std::uint64_t seed);

  [[nodiscard]] std::string describe() const;
  [[nodiscard]] bool has(Fault fault) const;

  MachineSettings machine;
  RelayOptions relay;
  std::vector<SubscriberPlan> subscribers;
  int workers = 1;
  /// The last of several workers lacks the second handlers, as during a deploy. A late subscriber
  /// has both there, as the history of a tag that it got later would come after its other events.
  bool has_old_worker = false;
  bool has_observer = false;
  bool cleans_up = false;

  int events = 0;
  int most_per_transaction = 1;
  int keys = 1;
  double keyed = 0;
  double delayed = 0;
  double large = 0;

  /// How long events are appended and faults are on.
  Duration storm{};
  std::vector<Fault> faults;
  Mischief mischief;
};

/// The tags that producers append. No subscriber takes the last.
inline const std::vector<std::string> tags{"a.1", "a.2", "b", "c", "stray"};

}  // namespace onceward::sim
