#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <onceward/error.hpp>
#include <onceward/limits.hpp>
#include <onceward/store.hpp>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace onceward {

/// No retained event has that id, or no subscriber has that name.
class NotFound : public InvalidInput {
 public:
  using InvalidInput::InvalidInput;
};

enum class RowState : std::uint8_t { pending, running, processed, failed };

std::string_view to_string(RowState state);

/// A time, or so long before the database's present.
using Moment = std::variant<Timestamp, Duration>;

/// Any event, unless it is given a list. An empty list selects none.
struct EventIds {
  EventIds() = default;
  // NOLINTBEGIN(google-explicit-constructor): a filter takes a plain list.
  EventIds(std::vector<EventId> ids) : only{std::move(ids)} {}
  EventIds(std::initializer_list<EventId> ids) : only{ids} {}
  // NOLINTEND(google-explicit-constructor)

  std::optional<std::vector<EventId>> only;
};

/// Selects the rows that meet all that is set. An empty filter selects every row.
struct Filter {
  EventIds ids{};                    ///< An event's id selects all its deliveries.
  std::optional<std::string> tag{};  ///< An exact tag, or a prefix and `*`.
  std::optional<std::string> subscriber{};
  std::optional<std::string> key{};
  std::optional<Moment> since{};  ///< Appended then or later.
  std::optional<Moment> until{};  ///< Appended before then.
  /// A `Cause::id`, which selects its dead letters. `retry` and `replay` refuse it.
  std::optional<std::string> cause{};
  /// Selects the dead letters that had failed by then, so that a repair can leave out those that
  /// nobody has seen yet.
  std::optional<Timestamp> failed_by{};
  std::optional<std::string> group{};
};

/// One event's delivery to one subscriber.
struct Row {
  EventId id{};  ///< The event's.
  std::string tag{};
  std::optional<std::string> key{};
  std::optional<std::string> subscriber{};  ///< None until it is routed.
  RowState state = RowState::pending;
  std::int64_t attempts = 0;
  Timestamp created_at{};
  Timestamp available_at{};
  std::optional<Timestamp> finished_at{};  ///< When it was processed, or became a dead letter.
  std::optional<std::string> last_error{};
  std::optional<std::string> group{};
};

struct PageRequest {
  static constexpr std::size_t most_rows = 10'000;

  std::optional<RowState> state{};
  std::size_t limit = 50;
  std::string cursor{};  ///< The last page's `next`.
};

struct Page {
  std::vector<Row> rows{};  ///< Newest first.
  std::string next{};       ///< Empty on the last page.
};

/// An event, and what became of it. Text that plain SQL inserted may be any bytes.
struct History {
  struct Failure {
    Timestamp at{};
    std::int64_t attempt = 0;
    std::string error{};
  };
  struct Delivery {
    Row row{};
    std::vector<Failure> failures{};  ///< The last 20, oldest first.
  };

  std::string payload{};  ///< As stored, but cut if `payload_bytes` is more than was asked for.
  std::int64_t payload_bytes = 0;
  std::string headers{};  ///< As stored: a JSON object, or empty.
  /// By subscriber, and never empty. Each replay adds one.
  std::vector<Delivery> deliveries{};
};

/// Why one subscriber has not had an event yet, or that it has.
struct Explanation {
  enum class Reason : std::uint8_t {
    processed,
    running,
    dead,
    delayed,      ///< On purpose, by its append or by a `Snooze`.
    backing_off,  ///< After a failure.
    behind_key,
    paused,
    no_worker,  ///< No live worker has the subscriber, or none of its workers handles the tag.
    no_subscription,
    stalled,      ///< It is due, but its workers say that they cannot get it.
    queued,       ///< It is due, and only waits for its turn.
    rate,         ///< It waits for that limit of its subscriber or its group.
    max_running,  ///< The same.
    held,         ///< It waits for a breaker or a `RetryAfter` to end.
  };

  std::optional<std::string> subscriber{};  ///< None if no subscription matches.
  Reason reason{};
  /// When it is due, if it is not yet. Behind a key, when the event that it waits for is.
  std::optional<Timestamp> until{};
  std::optional<EventId> blocked_by{};  ///< The first event of its ordering key.
  /// Sentences for people. Users' text in them is quoted, with its control characters escaped.
  std::string text{};
  std::optional<std::string> command{};  ///< What would free the event.
};

std::string_view to_string(Explanation::Reason reason);

/// The dead letters of one subscriber whose errors differ only in ids and numbers.
struct Cause {
  std::string id{};
  std::optional<std::string> subscriber{};  ///< None if no subscription matched.
  std::string pattern{};  ///< The start of the error, with `#` for each id or number.
  std::int64_t count = 0;
  std::vector<std::string> tags{};  ///< Up to five of them.
  Timestamp first_failed_at{};
  Timestamp last_failed_at{};
  EventId example{};    ///< The event that failed last,
  std::string error{};  ///< and the start of its error.
};

/// The first of these that holds.
enum class SubscriberState : std::uint8_t {
  paused,
  held,     ///< By its breaker, or by a `RetryAfter`.
  limited,  ///< Rows have been due for over a minute, and a limit or a group's hold explains that.
  stalled,  ///< Rows have been due for over a minute, and none is running.
  failing,  ///< Rows are being retried.
  working,  ///< Rows are running or due.
  idle,
};

std::string_view to_string(SubscriberState state);

/// What is unfinished. Unlike `Status`, it costs the same however many processed rows are kept.
struct Backlog {
  struct Size {
    std::int64_t pending = 0;
    std::int64_t retrying = 0;  ///< Those of the pending rows whose last attempt failed.
    std::int64_t running = 0;
    std::int64_t failed = 0;
    Duration oldest_pending{};  ///< As in `Counts`: a deliberate delay does not count.
  };
  struct Subscriber {
    std::string name{};
    std::vector<std::string> tags{};  ///< Its recorded subscriptions.
    SubscriberState state = SubscriberState::idle;
    Size size{};                         ///< With the pending rows that are yet to be routed to it.
    std::optional<std::string> error{};  ///< The start of one, while rows are being retried.
    std::optional<Timestamp> held_until{};  ///< As in `SubscriberStatus`.
    Limit all{};                            ///< These two are in force.
    Limit each_group{};
    bool breaker_open = false;
    std::optional<std::string> hold_reason{};  ///< The start of the error that led to `held_until`.
    std::int64_t held_groups = 0;              ///< Those that a `RetryAfter` holds.
    std::int64_t limited_groups = 0;           ///< Those that have limits of their own.
  };

  Timestamp at{};  ///< By the database's clock.
  Size size{};
  std::vector<Subscriber> subscribers{};  ///< By name.
};

/// What each subscriber did lately, in equal steps of time.
struct Activity {
  static constexpr std::size_t most_steps = 1000;

  /// One number for each step.
  struct Subscriber {
    std::string name{};
    std::vector<std::int64_t> processed{};
    std::vector<std::int64_t> failures{};  ///< Failed attempts, of those that rows still record.
  };

  Timestamp at{};     ///< The database's present, which lies in the last step.
  Timestamp start{};  ///< Of the first step, and a multiple of `step`.
  Duration step{};
  std::vector<Subscriber> subscribers{};  ///< By name, with the idle ones.
};

/// Follows work that goes in batches, each of which commits by itself.
struct Progress {
  std::function<void(std::int64_t rows)> report{};  ///< After each batch, with the rows so far.
  std::stop_token stop{};  ///< Ends the work after a batch. The call returns what was done.
};

enum class ReplayScope : std::uint8_t {
  all,
  missing,  ///< Only the events that the subscriber never had.
};

/// Each event that a replay selected counts under one of these.
struct Replayed {
  std::int64_t replayed = 0;
  std::int64_t delivered = 0;  ///< It has a receipt; or, for `missing`, the subscriber had it.
  /// It is pending, running or a dead letter for the subscriber, or a rebuild is to deliver it.
  std::int64_t unfinished = 0;
  std::int64_t too_old = 0;    ///< Cleanup may have deleted the proof that it was delivered.
  std::int64_t discarded = 0;  ///< It was discarded for the subscriber, and the filter has no ids.
  std::int64_t misdated = 0;   ///< Its `created_at` is not in milliseconds, so its age is unknown.
  /// Cleanup has deleted events that were appended up to then, so the history may lack some.
  std::optional<Timestamp> gone_until{};
};

/// A named event that has not been appended yet.
struct Timer {
  std::string name{};
  Timestamp due_at{};
  std::string tag{};
  std::optional<std::string> key{};
  std::optional<std::string> group{};
  Timestamp created_at{};  ///< When it was first set.
};

struct TimerPageRequest {
  std::size_t limit = 50;  ///< Up to `PageRequest::most_rows`.
  std::string cursor{};    ///< The last page's `next`.
};

struct TimerPage {
  Timestamp at{};               ///< By the database's clock.
  std::vector<Timer> timers{};  ///< Soonest first, and then by name.
  std::string next{};           ///< Empty on the last page.
};

/// Whose data to erase. Set exactly one of these.
struct Erasure {
  EventIds ids{};
  std::optional<std::string> key{};
  std::optional<std::string> group{};
};

/// Throws `InvalidInput`, naming the cause, if `erase` would refuse it.
void validate(const Erasure& erasure);

struct Erased {
  std::int64_t rows = 0;
  std::int64_t timers = 0;
  /// Such events kept being appended while it worked, so the newest of those may be left.
  bool outrun = false;
};

/// What `unsubscribe` does if the subscriber has unfinished rows or dead letters.
enum class OnBacklog : std::uint8_t { refuse, discard };

/// Looks into a store and repairs it, beside running relays. Cheap to make. Thread-safe.
/// A call throws `InvalidInput` for a bad argument and `NotFound` for an unknown id or subscriber,
/// and has then changed nothing. It throws `StoreError` if the database fails it.
/// Do not call these inside a transaction of the store.
class Operations {
 public:
  explicit Operations(AnyStore store) noexcept : store_{std::move(store)} {}

  [[nodiscard]] Backlog backlog() const;

  /// Reads every row, so poll it sparingly.
  [[nodiscard]] Activity activity(Duration window, Duration step) const;

  /// An id that no event has gives no rows here, and no error.
  [[nodiscard]] Page list(const Filter& filter = {}, const PageRequest& page = {}) const;

  [[nodiscard]] History show(const EventId& id,
                             std::size_t payload_bytes = limits::payload_bytes) const;

  /// One answer for each subscriber of the event, by name, or only that for `subscriber`.
  [[nodiscard]] std::vector<Explanation> why(
      const EventId& id, const std::optional<std::string>& subscriber = {}) const;

  /// The dead letters by cause, the largest first. Beyond 200 causes, each subscriber's others are
  /// put together under an empty `id`, which selects nothing.
  [[nodiscard]] std::vector<Cause> causes(const Filter& filter = {}) const;

  /// How many rows `requeue` or `discard` would touch now.
  [[nodiscard]] std::int64_t count_dead_letters(const Filter& filter) const;

  /// Makes dead letters due now, with all their attempts again. Says how many.
  std::int64_t requeue(const Filter& filter, const Progress& progress = {});

  /// Deletes dead letters, which frees their ordering keys. Says how many. A replay leaves them
  /// out.
  std::int64_t discard(const Filter& filter, const Progress& progress = {});

  /// Makes rows that are backing off due now. Says how many. A deliberate delay stays.
  std::int64_t retry(const Filter& filter, const Progress& progress = {});

  /// Makes rows that are delayed on purpose due now. Says how many. With `filter.subscriber`, a row
  /// that is not routed yet stays as it is if it is also for another.
  std::int64_t hasten(const Filter& filter, const Progress& progress = {});

  /// Deletes pending rows, so that they are not delivered. Says how many. A replay leaves them out.
  /// It spares other subscribers as `hasten` does.
  std::int64_t withdraw(const Filter& filter, const Progress& progress = {});

  /// Deletes the selected events in every state, with their copies, their errors and the events
  /// that tell of their deaths, and the selected timers. Receipts stay. A handler that is running
  /// for such an event can commit nothing in a transaction of the store's on its own thread. It is
  /// safe to repeat, and an id that no event has is no error.
  Erased erase(const Erasure& erasure, const Progress& progress = {});

  [[nodiscard]] TimerPage timers(const TimerPageRequest& page = {}) const;

  /// Delivers the retained events that match its subscriptions to `filter.subscriber`, under their
  /// original ids. One with an ordering key goes before that key's newer events that have not
  /// started. One that was discarded is delivered only if `filter.ids` names it.
  Replayed replay(const Filter& filter, ReplayScope scope = ReplayScope::all,
                  const Progress& progress = {});

  /// Records subscriptions ahead of a deploy, so that events wait for the subscriber from now on.
  void subscribe(std::string_view subscriber, const std::vector<std::string>& tags);

  /// Ends all its subscriptions, and says how many rows it discarded. Its receipts stay.
  /// A relay that has the subscriber records it again when it next starts.
  std::int64_t unsubscribe(std::string_view subscriber, OnBacklog on_backlog = OnBacklog::refuse,
                           const Progress& progress = {});

  /// The same for some of its subscriptions, as they were recorded. The backlog is then the rows
  /// that none of its other subscriptions matches.
  std::int64_t unsubscribe(std::string_view subscriber, const std::vector<std::string>& tags,
                           OnBacklog on_backlog = OnBacklog::refuse, const Progress& progress = {});

  /// No process claims for the subscriber until `resume`. Rows that are claimed already may run.
  void pause(std::string_view subscriber);
  /// Ends a pause, an open breaker, and what a `RetryAfter` holds.
  void resume(std::string_view subscriber);

  /// Sets the limits that are given, for every process and with no restart. They override those of
  /// the workers' options until they are cleared. D1 refuses this.
  void limit(std::string_view subscriber, const Limits& overrides);
  /// Removes the overrides of one group, or else those of `Limits::all` and `each_group`.
  void clear_limits(std::string_view subscriber, const std::optional<std::string>& group = {});
  [[nodiscard]] LimitsInForce limits(std::string_view subscriber) const;

 private:
  AnyStore store_;
};

}  // namespace onceward
