#pragma once

#include <cstddef>
#include <cstdint>
#include <onceward/operations.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/store/census.hpp"
#include "runtime/store/facts.hpp"
#include "runtime/store/registry.hpp"

namespace onceward::detail {

/// How many characters of an error tell its cause.
inline constexpr std::size_t cause_characters = 300;

/// A `Filter` that has been checked, with its times fixed.
struct Selection {
  enum class Rows : std::uint8_t {
    any,
    pending,
    running,
    processed,
    failed,
    backing_off,  ///< Pending after a failure, and not due.
    delayed,      ///< Pending, not due, and not after a failure.
    new_keyed,    ///< Pending with an ordering key, and not in its line yet.
    not_routed,   ///< Pending with no subscriber. It needs `ids`, and reads only those rows.
    unfinished,   ///< All but the processed.
    routed,       ///< Those that have a subscriber.
  };

  Rows rows = Rows::any;
  EventIds ids{};
  std::optional<std::string> tag{};
  /// Its rows, and the pending ones that are yet to be routed to it.
  std::optional<std::string> subscriber{};
  std::optional<std::string> key{};
  std::optional<Timestamp> since{};
  std::optional<Timestamp> until{};
  std::optional<Timestamp> failed_by{};
  std::optional<std::string> group{};
};

/// Orders rows: by the store's own sequence of appends, and then by an id.
struct Place {
  std::int64_t sequence = 0;
  EventId id{};
};

struct Window {
  enum class Order : std::uint8_t { oldest_first, newest_first };

  Order order = Order::oldest_first;
  std::optional<Place> after{};
  std::size_t rows = 0;
  std::size_t error_characters = 0;
};

struct StoredRow {
  Place place{};  ///< With the row's own id.
  Row row{};
  bool was_tried = false;  ///< If it is not due, then it is backing off.
};

inline RowState state_of(std::optional<Timestamp> processed_at, std::optional<Timestamp> failed_at,
                         bool leased) {
  if (processed_at) return RowState::processed;
  if (failed_at) return RowState::failed;
  return leased ? RowState::running : RowState::pending;
}

/// The long columns of a row.
struct RowBody {
  std::string payload{};
  std::int64_t payload_bytes = 0;
  std::string headers{};
  std::string failures{};
};

/// A row whose tag `tells_of_death`.
struct StoredNotice {
  /// Enough of a payload for the id that it starts with.
  static constexpr std::size_t payload_characters = 100;

  Place place{};
  std::string tag{};
  std::string payload_start{};
  std::string headers{};
};

/// What one subscriber did in one step of time, or a part of that.
struct Throughput {
  std::string subscriber;
  std::int64_t step = 0;  ///< Counted from the first.
  std::int64_t processed = 0;
  std::int64_t failures = 0;
};

/// A retained event that matches a subscriber's subscriptions, and what it has had of it.
struct Replayable {
  EventId event{};
  EventId source{};  ///< Any of the event's rows.
  Timestamp created_at{};
  std::int64_t bytes = 0;  ///< Of its payload and headers.
  std::int64_t own_rows = 0;
  Timestamp last_processed_at{};  ///< Of its own rows.
  bool unfinished = false;        ///< One of its own rows is, or the event is not routed yet.
  bool has_receipt = false;
  bool discarded = false;
  std::string tag{};
  std::optional<std::string> key{};
  std::optional<std::int64_t> position{};  ///< Among the events of its key, if it has had one.
};

struct Replayables {
  std::vector<Replayable> events{};  ///< Those of one ordering key are in order.
  std::optional<Place> next{};
};

/// A `created_at` in these ranges is a plain INSERT's mistake, and tells nothing of the event's
/// age. `CleanupMarks` leaves out dates past `end_of_dates`, or every event would seem too old.
inline constexpr Timestamp first_date_in_seconds{Duration{1'000'000'000}};
inline constexpr Timestamp end_of_dates_in_seconds{Duration{9'000'000'000}};
inline constexpr Timestamp end_of_dates = std::chrono::sys_days{std::chrono::year{3000} / 1 / 1};

constexpr bool is_misdated(Timestamp created_at) {
  return created_at >= end_of_dates ||
         (created_at >= first_date_in_seconds && created_at < end_of_dates_in_seconds);
}

/// How far cleanup has deleted a subscriber's receipts and processed rows.
struct CleanupMarks {
  Duration receipts_kept{};
  /// The latest `created_at` among those that cleanup has deleted.
  std::optional<Timestamp> receipts_cleaned{};  ///< Or records of discards.
  std::optional<Timestamp> rows_cleaned{};
  std::optional<Timestamp> events_cleaned{};   ///< The rows of any subscriber.
  std::optional<Timestamp> unsubscribed_at{};  ///< The last time.
};

struct Copy {
  EventId id{};
  EventId source{};
  std::optional<std::int64_t> position{};
  bool had_before = false;  ///< As in `ClaimedRow`.
};

/// The side of a store that operators use. Thread-safe. Calls throw `StoreError` or its kinds.
/// No read holds up a writer. Each write is one atomic step, which leaves alone the rows that are
/// no longer in the state that it is for.
class OperationsBackend {
 public:
  OperationsBackend() = default;
  OperationsBackend(const OperationsBackend&) = delete;
  OperationsBackend& operator=(const OperationsBackend&) = delete;
  virtual ~OperationsBackend() = default;

  virtual Timestamp now() = 0;
  virtual Census census(Census::Scope scope) = 0;
  virtual std::vector<Census::Subscription> subscriptions() = 0;
  virtual std::vector<Throughput> throughput(Timestamp since, Duration step) = 0;
  virtual std::vector<StoredRow> rows(const Selection& selection, const Window& window) = 0;
  /// The first unfinished row among those of the key that were routed to the subscriber.
  virtual std::optional<StoredRow> first_in_line(std::string_view subscriber,
                                                 std::string_view key) = 0;
  /// Gives at least the first `payload_bytes` of the payload. None if the row has gone.
  virtual std::optional<RowBody> body(const EventId& row, std::size_t payload_bytes) = 0;
  virtual StoreFacts facts() = 0;

  enum class Change : std::uint8_t { requeue, discard, make_due, withdraw };
  /// Says how many of the rows it changed. Those that it makes due are due at `due`.
  virtual std::int64_t change(Change change, std::span<const EventId> rows, Timestamp due) = 0;

  /// The next such rows, oldest first.
  virtual std::vector<StoredNotice> notices(std::optional<Place> after, std::size_t rows) = 0;
  /// Deletes the rows in any state, and those of the ordering `keys` that then have no unfinished
  /// row. Says how many rows. Whatever was copied from them is committed when it returns.
  virtual std::int64_t erase(std::span<const EventId> rows,
                             const std::vector<std::string>& keys) = 0;

  /// The next events that have the recipient's tags, of whose rows it looks at about `rows`.
  virtual Replayables replayables(const Selection& selection, const Recipient& recipient,
                                  std::optional<Place> after, std::size_t rows) = 0;
  virtual CleanupMarks cleanup_marks(const Recipient& recipient) = 0;
  /// Gives the subscriber a new row for each source, in order, unless its id is taken, and forgets
  /// that the event was discarded. A row with a position goes before the later rows of its key that
  /// are not running. It makes none if the subscriber has gone. A catch-up's copies need that to be
  /// under way still, and a replay's need the registry to be at the version that they were
  /// `planned` at.
  virtual std::int64_t copy(std::string_view subscriber, std::span<const Copy> copies,
                            std::optional<Timestamp> catch_up_due, Registry::Version planned) = 0;

  virtual Registry registry() = 0;
  /// Fails unless the registry is at `version`. Keyed rows that a new tag matches, and that had no
  /// subscription, are routed to the places that they had. A former name is paused until
  /// `end_rename`, so that the workers which still have it claim nothing.
  virtual void record(Registry::Version version, std::span<const RegistryChange> changes) = 0;
  /// Returns when no claim is left that began before the call, and so may route by older records.
  virtual void await_claims() = 0;
  /// Moves up to `rows` unfinished keyed rows to the present name. Says how many.
  virtual std::int64_t move_lines(const Registry::Rename& rename, std::size_t rows) = 0;
  /// Moves all others, among the next `rows` by id. Gives the last of those, if there were any.
  virtual std::optional<EventId> move_rows(const Registry::Rename& rename,
                                           std::optional<EventId> after, std::size_t rows) = 0;
  virtual void end_rename(const Registry::Rename& rename) = 0;
  /// Does nothing unless the registry is still at `version`.
  virtual void end_catch_up(std::string_view subscriber, const std::vector<std::string>& tags,
                            Registry::Version version) = 0;

  /// The steps of a rebuild, between which comes `Session::reset_subscriber`.
  /// From now on claims and cleanup leave the subscriber out. Fails unless the registry is at
  /// `version`, which it advances by one.
  virtual void hold(std::string_view subscriber, Registry::Version version) = 0;
  /// Releases its rows that are leased, so that their handlers can commit nothing. Returns when no
  /// claim or batch of a cleanup is left that began before the hold.
  virtual void fence_out(std::string_view subscriber) = 0;
  /// Makes its finished rows among the next `rows` by id pending again, if it has been reset. Gives
  /// the last of those ids, if there were any. With no `after`, it first sets `had_before` in the
  /// unfinished rows of events that the subscriber has had through another row.
  virtual std::optional<EventId> redeliver(std::string_view subscriber,
                                           std::optional<EventId> after, std::size_t rows) = 0;
  /// Ends the hold, and after a reset its catch-up too. Fails unless the registry is at `version`,
  /// and throws `Contention` while a reset is under way.
  virtual void end_rebuild(std::string_view subscriber, Registry::Version version) = 0;

  /// False if the subscriber is not recorded. A handler's pause is made `by` the row that has its
  /// error.
  virtual bool set_paused(std::string_view subscriber, bool paused, std::optional<EventId> by) = 0;
  /// Deletes those of the rows that are unfinished, and the subscriber's or not routed.
  virtual std::int64_t drop(std::string_view subscriber, std::span<const EventId> rows) = 0;
  /// Deletes the subscriber, its subscriptions, and those of its keys that have no rows.
  virtual void forget(std::string_view subscriber) = 0;
  /// Deletes those of its subscriptions.
  virtual void forget_tags(std::string_view subscriber, const std::vector<std::string>& tags) = 0;
  /// The tags that `forget` or `forget_tags` took from it, and that were not recorded again.
  virtual std::vector<std::string> ended_tags(std::string_view subscriber) = 0;
};

}  // namespace onceward::detail
