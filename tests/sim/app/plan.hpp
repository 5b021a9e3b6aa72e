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
  commits,  ///< A handler that calls, and ends with `commit`.
};

enum class Form : std::uint8_t {
  single,
  batch,
  async,  ///< Only for a handler that calls.
};

struct HandlerPlan {
  std::string tag;  ///< Exact, or a prefix and `*`.
  Kind kind = Kind::calls;
  Form form = Form::single;

  [[nodiscard]] bool calls_outside() const { return kind == Kind::calls || kind == Kind::commits; }
};

struct SubscriberPlan {
  std::string name;
  SubscriberOptions options{};
  std::vector<HandlerPlan> handlers{};
  /// It comes with a deploy in the middle of the run, and asks for the history.
  bool late = false;
  /// Its handlers have `on_dead`.
  bool mourns = false;
  /// The operator rebuilds it, and cleanup keeps its events.
  bool is_projection = false;

  [[nodiscard]] bool renews() const { return options.lease < 2 * options.timeout.value(); }
  [[nodiscard]] bool only_calls() const;
  [[nodiscard]] bool takes_batches() const;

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
  double kills = 0;       ///< Such an event does so on every attempt.
  double mishandles = 0;  ///< It drops its `Pending`, keeps it for ever, or ends it twice.
  double holds = 0;       ///< It asks for a hold of its group or its subscriber.
};

/// All that a seed decides before its run.
struct Plan {
  explicit Plan(std::uint64_t seed);

  [[nodiscard]] std::string describe() const;
  [[nodiscard]] bool has(Fault fault) const;
  /// Null for a companion.
  [[nodiscard]] const SubscriberPlan* subscriber(std::string_view name) const;
  /// The names of the subscribers that only hear of deaths.
  [[nodiscard]] std::vector<std::string> companions() const;
  /// Those of the subscribers and the companions.
  [[nodiscard]] std::vector<std::string> names() const;
  /// The tags of the projections, as `Retention::keep` takes them.
  [[nodiscard]] std::vector<std::string> kept_tags() const;
  [[nodiscard]] bool keeps(std::string_view tag) const;

  MachineSettings machine;
  RelayOptions relay;
  std::vector<SubscriberPlan> subscribers;
  int workers = 1;
  /// The last of several workers lacks the second handlers, as during a deploy. A late subscriber
  /// has both there, as the history of a tag that it got later would come after its other events.
  bool has_old_worker = false;
  bool has_observer = false;
  bool cleans_up = false;
  bool has_undertaker = false;
  /// Around each attempt, and around each append.
  bool has_middleware = false;
  /// The producer appends in transactions of its own.
  bool producer_joins = false;
  bool has_timers = false;
  bool has_erasure = false;

  int events = 0;
  int most_per_transaction = 1;
  int keys = 1;
  double keyed = 0;
  double delayed = 0;
  double large = 0;
  /// How many there are. Some events have none all the same.
  int groups = 0;
  bool mixes_groups_in_keys = false;
  /// Subscribers may have limits and breakers, the operator changes limits, and what the handlers
  /// call has outages.
  bool has_gates = false;
  /// Some holds last for `long_hold`, and nobody ends those that outlast the storm.
  bool has_long_holds = false;

  /// How long events are appended and faults are on.
  Duration storm{};
  std::vector<Fault> faults;
  Mischief mischief;
};

/// Longer than a worker takes to report a stall.
inline constexpr Duration long_hold = std::chrono::seconds{50};

/// Either half may be unset.
Limit draw_limit(Random& random, bool of_group);
/// Each half that is set, after a comma and the prefix.
std::string describe_limit(const Limit& limit, std::string_view prefix);
std::string group_name(std::size_t number);

/// The tags that producers append. No subscriber takes the last.
inline const std::vector<std::string> tags{"a.1", "a.2", "b", "c", "stray"};

/// The subscriber that takes the events which tell of dead letters.
inline const std::string undertaker = "undertaker";
inline constexpr int companion_concurrency = 2;

/// The headers that events may have.
namespace header {
inline const std::string tenant = "tenant";  ///< The only one that is inherited.
inline const std::string begets = "begets";  ///< Each effect of the event appends another.
inline const std::string stamp = "stamp";    ///< From the store's middleware.
inline const std::string mark = "mark";      ///< Its `mark_of`.
}  // namespace header

}  // namespace onceward::sim
