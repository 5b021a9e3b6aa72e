#pragma once

#include <map>
#include <onceward/sqlite_store.hpp>
#include <set>
#include <span>

#include "tests/sim/app/plan.hpp"

namespace onceward::sim {

/// Names an event in its payload, in the application's tables and in the trace.
enum class Number : std::int64_t {};

Number number_in(std::string_view payload);
inline Number number_of(const Event& event) { return number_in(event.payload); }
std::string name_of(Number number);

/// Text that an event has in its payload, in a header and in its errors, so that it can be found.
std::string mark_of(Number number);
std::vector<Number> marked_in(std::string_view text);

/// An argument of an SQL function. NULL gives no text.
std::string_view text_of(sqlite3_value* value);

/// The application's own record of what it appended and what its handlers did, and the judge of the
/// first three promises and of each key's order. Its tables change in the transactions that
/// Onceward runs, so they hold the truth even where a commit's outcome was unknown.
class Ledger {
 public:
  Ledger(const Plan& plan, Trace& trace) : plan_{&plan}, trace_{&trace} {}

  /// What an event must get from the one whose handler appends it.
  struct Inherited {
    Headers headers{};
    std::optional<std::string> group{};
  };
  /// What an event must have when it is delivered.
  struct Given {
    std::string tag;
    std::optional<std::string> key;
    std::optional<std::string> group;
    Headers headers;
  };
  /// Whether an effect has appended an event, and whether that must be dropped as a repeat.
  enum class Begetting : std::uint8_t { none, first, again };

  static void create_tables(SQLite::Database& db);

  /// Gives the event its number and its payload, which ends with `filling`. It stores nothing.
  Number enrol(NewEvent& event, const Inherited& inherited, std::string_view filling,
               bool passes_middleware = true);
  void note_id(Number number, const EventId& id) { numbers_[id] = number; }
  [[nodiscard]] Inherited inherited_from(const Event& cause) const;
  [[nodiscard]] const Given& given(Number number) const { return given_.at(number); }

  /// Appends the event, which has no payload yet, and records it in the same transaction.
  Number append(sqlite::Transaction& tx, NewEvent event, std::size_t padding_bytes = 0);
  void note_committed(std::span<const Number> numbers);
  void note_rolled_back(std::span<const Number> numbers);

  /// A handler has been called with these.
  void note_call(const SubscriberPlan& subscriber, std::span<const Delivery* const> deliveries);
  void note_success(const SubscriberPlan& subscriber, Number number);
  /// If the event has the header `begets`, the effect appends another event.
  Begetting write_effect(sqlite::Transaction& tx, const SubscriberPlan& subscriber,
                         const Event& event);
  /// Empties a projection.
  static void reset(sqlite::Transaction& tx, const SubscriberPlan& subscriber);
  /// An operator is about to discard it.
  void note_discard(std::string_view subscriber, Number number);
  /// Whether what its handler appends may be stored a second time.
  [[nodiscard]] bool may_have_echo(Number number) const;

  /// None for an event that the application has not appended.
  [[nodiscard]] std::optional<Number> number_with(const EventId& id) const;
  /// Fails the run unless these are the headers that the event must have.
  void check_headers(Number number, const Headers& headers) const;

  [[nodiscard]] int calls(const SubscriberPlan& subscriber, Number number) const;
  [[nodiscard]] bool succeeded(const SubscriberPlan& subscriber, Number number) const;

  /// When all has been delivered. Gives the number of events.
  std::uint64_t judge(SQLite::Database& db, const std::set<Number>& erased) const;

 private:
  struct Record {
    int calls = 0;
    std::string idempotency_key;
    /// Both are on the clock `ticks_`, and 0 until then.
    std::uint64_t first_called = 0;
    std::uint64_t first_succeeded = 0;
    /// The events of its first call, in their order.
    std::shared_ptr<const std::vector<Number>> first_batch;
    bool discarded = false;
  };
  struct Order {
    Number number{};
    std::string tag;
    std::optional<std::string> key;
    bool is_erased = false;
  };

  Number store(sqlite::Transaction& tx, NewEvent event, const Inherited& inherited,
               std::size_t padding_bytes = 0);
  Begetting append_sequel(sqlite::Transaction& tx, const SubscriberPlan& subscriber,
                          const Event& cause);
  void judge_sequels(SQLite::Database& db) const;
  [[nodiscard]] const Record& record(std::string_view subscriber, Number number) const;
  void judge_subscriber(SQLite::Database& db, const SubscriberPlan& subscriber,
                        const std::vector<Order>& orders) const;

  const Plan* plan_;
  Trace* trace_;
  std::int64_t last_number_ = 0;
  std::uint64_t ticks_ = 0;
  std::map<EventId, Number> numbers_;
  std::map<Number, Given> given_;
  std::vector<Number> committed_;
  std::set<Number> rolled_back_;
  std::set<Number> discarded_;  ///< For any subscriber.
  std::map<std::pair<std::string, Number>, Record> records_;
};

}  // namespace onceward::sim
