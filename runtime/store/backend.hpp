#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <onceward/store.hpp>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/env.hpp"
#include "runtime/store/claim.hpp"
#include "runtime/store/registry.hpp"
#include "runtime/store/tuning.hpp"

namespace onceward::detail {

class DelegationBackend;
class FlowBackend;
class OperationsBackend;
class TimerBackend;
class UpkeepBackend;

/// A row to append. The event has been validated.
struct NewRow {
  EventId id;
  const NewEvent* event = nullptr;
};

/// Who a receipt is for, and whose table holds it.
struct Consumer {
  std::string_view name;
  std::string_view slice;
};

/// Names an `Intent`, or the version of a stream.
struct ScopedKey {
  std::string_view kind;
  std::string_view scope;
  std::string_view key;
};

/// What is kept of a request, so that a repeat gets the same answer: that of an operation id, an
/// event's own id, `create` or `respond`.
struct Intent {
  std::string fingerprint;
  std::string result;  ///< Any bytes.
};

/// An intent to write.
struct NewIntent {
  std::string key;
  Intent intent;
};

/// A statement of the user's. Each value is text or NULL.
struct UserSql {
  const std::string* sql = nullptr;
  std::vector<std::optional<std::string>> values{};
};

/// The receipt of an event, which an `adds` handler's transaction writes first.
struct Receipt {
  Consumer consumer;
  std::string key;
};

/// Another claim has these rows, or they are gone, so the transaction must not commit.
class TakenOver : public Error {
 public:
  explicit TakenOver(std::vector<EventId> ids);

  [[nodiscard]] bool includes(const EventId& id) const;

 private:
  std::vector<EventId> ids_;
};

/// One atomic unit of writes, rolled back unless committed. One thread uses it.
///
/// No caller depends on a write having happened before `commit`. A store with no open transaction
/// can therefore collect statements, keep a savepoint as a place in that list, answer from what is
/// committed, and guard the batch so that it fails whole if an answer has become wrong.
///
/// Calls throw `StoreError` or its kinds.
class Session {
 public:
  Session() = default;
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  virtual ~Session() = default;

  /// The `Driver::Database` for the user's statements. What they set on the connection is undone
  /// when the session ends.
  virtual void* native() = 0;
  /// Runs a statement of the user's on that database. Each value is text or NULL.
  virtual void run_user_sql(const std::string& sql,
                            std::span<const std::optional<std::string>> values) = 0;
  /// Runs the statements of each event as a handler of its own would. Only a store with
  /// `Tuning::batches_sql` takes several events, and its error need not say which has failed.
  virtual void run_handlers_sql(std::span<const std::vector<UserSql>> events);

  /// Runs the checks that a handler has deferred, and then undoes its settings, before anything
  /// that follows. Whatever call does that throws the checks' errors.
  virtual void end_handler() {}
  /// After `end_handler` and its savepoint: whether the next handler would find the transaction as
  /// the first did. That one may then meet `Contention` where it would not on its own.
  virtual bool prepare_next_handler() { return true; }

  /// All or none.
  virtual void insert(std::span<const NewRow> rows) = 0;

  enum class Insertion : std::uint8_t { inserted, duplicate, conflict };
  /// Inserts each row unless its id is taken, and then compares the tag and the payload.
  virtual std::vector<Insertion> insert_if_absent(std::span<const NewRow> rows) = 0;

  /// Makes a dead letter of a row that this session has inserted: gives it `payload`, which need
  /// not be JSON, leases it under the fence of `death`, and settles it so.
  virtual void bury(const Settlement& death, std::string_view payload) = 0;

  /// Sets or replaces the `timer` of each row, in order. A failure may leave some of them set.
  virtual void set_timers(std::span<const NewRow> rows) = 0;
  /// Says whether there was one. Waits for a rival transaction.
  virtual bool cancel_timer(std::string_view name) = 0;

  /// Creates and registers the slice's receipts table, if need be.
  virtual void ensure_slice(std::string_view slice) = 0;

  /// A hint that saves a request where each read is one: the claim saw no such receipt. If there is
  /// one after all, `commit` throws `Contention`.
  virtual void presume_no_receipt(std::string_view /*consumer*/, const EventId& /*event*/) {}

  /// Writes a receipt for each of the distinct `keys` that has none, and says which those were.
  virtual std::vector<bool> add_receipts(Consumer consumer, std::span<const std::string> keys) = 0;

  /// Gives, for each, the intent that its key has already, perhaps from earlier in the list. Writes
  /// the others. Waits for a rival transaction.
  virtual std::vector<std::optional<Intent>> add_intents(std::string_view kind,
                                                         std::string_view scope,
                                                         std::span<const NewIntent> intents) = 0;
  virtual void set_intent_result(ScopedKey key, std::string_view result) = 0;

  enum class Advance : std::uint8_t { from_any_lower, from_the_one_before };
  /// Sets a stream's version to `next`, or returns the version that forbids it. Waits for a rival.
  /// A stream with no version is at 0 for `from_the_one_before`, and below all for the other.
  virtual std::optional<Version> advance_version(ScopedKey key, Version next, Advance rule) = 0;

  enum class Finish : std::uint8_t { processed, still_leased };
  /// Marks the rows processed, or only holds them, and returns the ids of those whose fence is
  /// stale.
  virtual std::vector<EventId> finish(std::span<const RowRef> rows, Finish how) = 0;
  /// The same, where a stale fence forbids the commit. This or `commit` then throws `TakenOver`.
  virtual void must_finish(std::span<const RowRef> rows, Finish how);

  /// Forbids the commit of any write if one of the rows has been deleted, whatever its fence. This
  /// or `commit` then throws `TakenOver`.
  virtual void require_rows(std::span<const EventId> rows) = 0;

  /// Between these two, no statement appends a row or changes a timer.
  virtual void begin_dropping_appends() = 0;
  virtual void end_dropping_appends() = 0;

  /// Deletes the recipient's receipts and sequence numbers, and records that it is to get all of
  /// its events again. Its slice must exist. Fails unless the registry is at `version`.
  virtual void reset_subscriber(const Recipient& recipient, Registry::Version version) = 0;

  /// Savepoints nest. Releasing or undoing ends the innermost.
  virtual void savepoint() = 0;
  virtual void release_savepoint() = 0;
  virtual void undo_savepoint() = 0;

  /// Throws if the transaction failed or ended at any point, even if the user's code hid that.
  virtual void commit() = 0;
  /// The same. If it gives true, the session has begun another transaction with the same options,
  /// which must first add `receipt` if there is one. That saves a round trip.
  virtual bool commit_and_begin(const std::optional<Receipt>& receipt);

  /// For what the user's statements throw. Inside a catch block, throws the current exception as
  /// `Contention` or `Unavailable` if it is one of those for this store, and otherwise as it is.
  [[noreturn]] virtual void rethrow() = 0;
};

struct SessionOptions {
  /// When this fires, the store cancels the running statement, rolls back and gives up the
  /// connection, on the thread that fires it. From then on the session can commit nothing.
  std::stop_token abort{};
  /// A limit for the server to enforce too, in case this process freezes.
  std::optional<Duration> timeout{};
  /// Whose handler it is for, and so whose share of the connections it uses. Empty for the
  /// application.
  std::string_view subscriber{};
  /// When it is too late for a `sets` or `adds` handler to start. A wait for a connection takes at
  /// most half of the time until then, and ends in `Contention`.
  std::optional<SteadyTime> too_late{};
  /// Where rows are locked one by one, a longer wait for a lock ends in `Contention`.
  std::optional<Duration> lock_wait{};
  /// Told `true` before the wait for a transaction to begin, and `false` after it.
  std::function<void(bool waiting)> note_wait{};
  /// Called before the commit of a transaction that settles no row.
  std::function<void(Session&)> guard{};
};

/// Which errors a session on the application's own transaction throws.
enum class Errors : std::uint8_t { oncewards, drivers };

bool is_contention(const StoreError& error);
/// Whether it may pass by itself: `Contention`, `Unavailable` or `CommitUnknown`.
bool is_transient(const StoreError& error);

/// The errors that every store gives.
[[noreturn]] void refuse_aborted();
[[noreturn]] void refuse_ended_early();
[[noreturn]] void refuse_failed_hook(std::string_view hook, const std::exception& error);
[[noreturn]] void refuse_append_outside_transaction();
[[noreturn]] void refuse_foreign_receipts(std::string_view slice);
[[noreturn]] void refuse_missing_receipts(std::string_view slice);

struct RetentionSettings {
  Retention retention{};
  /// The registered slices, and for some a retention of their own.
  std::map<std::string, std::optional<Duration>> slices{};
};

/// Reads `Retention::keep` from a JSON array of strings. Throws `StoreError` for anything else.
std::vector<std::string> kept_tags_in(std::string_view array);

/// A database that holds an outbox. Thread-safe. Calls block, and throw `StoreError` or its kinds.
class Backend {
 public:
  explicit Backend(SharedEnv env) : env_{std::move(env)} {}
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  [[nodiscard]] virtual Tuning tuning() const = 0;

  virtual std::unique_ptr<Session> begin(const SessionOptions& options) = 0;
  /// A session on the application's `Driver::OwnTransaction`, which it neither commits nor ends.
  virtual std::unique_ptr<Session> borrow(void* transaction, Errors errors) = 0;

  /// Routes new rows and leases due ones, atomically. It need not be durable.
  virtual Claim claim(const ClaimRequest& request) = 0;
  /// Routes some new keyed rows as a claim would, while claims go on. Says whether more are
  /// waiting.
  virtual bool route_keyed(std::size_t /*payload_bytes*/) { return false; }
  /// Safe to repeat.
  virtual void settle(std::span<const Settlement> settlements) = 0;

  /// Extends the leases that still stand. It waits for no handler's connection and no row's lock,
  /// and need not be durable.
  virtual Unrenewed renew(std::span<const Renewal> renewals) = 0;

  /// One retention pass, in small transactions, until it is done or `stop` fires. It throws only
  /// after it has deleted all that it can.
  virtual Cleaned clean(const std::stop_token& stop) = 0;
  /// Passes the stored settings to `change`, and stores what it leaves there unless it throws.
  virtual void change_retention(const std::function<void(RetentionSettings&)>& change) = 0;
  virtual Retention retention() = 0;

  /// These four live as long as this does.
  virtual FlowBackend& flow() = 0;
  virtual OperationsBackend& operations() = 0;
  virtual TimerBackend& timers() = 0;
  virtual UpkeepBackend& upkeep() = 0;
  /// So does this. It is null if another program can hold no transaction open.
  virtual DelegationBackend* delegation() { return nullptr; }
  /// The appended rows that are retained, in append order.
  virtual std::vector<ClaimedRow> appended() = 0;

  /// Tells other processes, soon, that there are new events or timers. Never blocks.
  virtual void announce() = 0;
  /// Calls `changed` whenever another process may have appended, until `stop` fires.
  virtual void watch(const std::function<void()>& changed, const std::stop_token& stop) = 0;

  [[nodiscard]] const Env& env() const { return *env_; }
  [[nodiscard]] const SharedEnv& shared_env() const { return env_; }

 private:
  SharedEnv env_;
};

}  // namespace onceward::detail
