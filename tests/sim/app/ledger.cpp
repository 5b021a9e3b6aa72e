#include "tests/sim/app/ledger.hpp"

#include <sqlite3.h>

#include <algorithm>
#include <charconv>

namespace onceward::sim {
namespace {

constexpr std::string_view payload_start = R"({"n":)";
/// What an effect appends for an event that it has had before. No subscriber takes it, so if it is
/// stored, it stays as a dead letter.
constexpr const char* echo_tag = "echo";

std::int64_t integer(Number number) { return static_cast<std::int64_t>(number); }

}  // namespace

Number number_in(std::string_view payload) {
  std::int64_t number = 0;
  std::from_chars(payload.data() + payload_start.size(), payload.data() + payload.size(), number);
  return Number{number};
}

std::string name_of(Number number) { return fmt::format("#{}", integer(number)); }

std::string mark_of(Number number) { return fmt::format("~{}~", integer(number)); }

std::vector<Number> marked_in(std::string_view text) {
  std::vector<Number> numbers;
  for (auto at = text.find('~'); at != std::string_view::npos; at = text.find('~', at + 1)) {
    std::int64_t number = 0;
    const char* const end = text.data() + text.size();
    const char* const rest = std::from_chars(text.data() + at + 1, end, number).ptr;
    if (number > 0 && rest != end && *rest == '~') numbers.push_back(Number{number});
  }
  return numbers;
}

std::string_view text_of(sqlite3_value* value) {
  const auto* bytes = reinterpret_cast<const char*>(sqlite3_value_text(value));
  return bytes != nullptr ? bytes : "";
}

void Ledger::create_tables(SQLite::Database& db) {
  db.exec(R"(
    CREATE TABLE orders (number, tag, key, id);
    CREATE TABLE effects (subscriber, number);
    CREATE TABLE causes (subscriber, number, PRIMARY KEY (subscriber, number)))");
}

Number Ledger::append(sqlite::Transaction& tx, NewEvent event, std::size_t padding_bytes) {
  return store(tx, std::move(event), {}, padding_bytes);
}

Number Ledger::enrol(NewEvent& event, const Inherited& inherited, std::string_view filling,
                     bool passes_middleware) {
  const Number number{++last_number_};
  event.payload =
      fmt::format(R"({}{},"mark":"{}"{}}})", payload_start, last_number_, mark_of(number), filling);
  AppendOptions& options = event.options;
  options.headers[header::mark] = mark_of(number);
  Given& given = given_[number] = {
      event.tag, options.key, options.group ? options.group : inherited.group, options.headers};
  given.headers.insert(inherited.headers.begin(), inherited.headers.end());
  if (plan_->has_middleware && passes_middleware) given.headers[header::stamp] = "yes";
  return number;
}

Number Ledger::store(sqlite::Transaction& tx, NewEvent event, const Inherited& inherited,
                     std::size_t padding_bytes) {
  const Number number = enrol(event, inherited, std::string(padding_bytes, ' '));
  const EventId id = tx.append(event);
  note_id(number, id);
  tx.db().exec(fmt::format("INSERT INTO orders VALUES ({}, '{}', nullif('{}', ''), '{}')",
                           integer(number), event.tag, event.options.key.value_or(""), id.str()));
  trace_->note("appends {} {} key {} group {} as {}", name_of(number), event.tag,
               event.options.key.value_or("-"), given(number).group.value_or("-"), id.str());
  return number;
}

Ledger::Inherited Ledger::inherited_from(const Event& cause) const {
  Headers headers = cause.headers;
  std::erase_if(headers, [&](const auto& each) {
    return std::ranges::count(plan_->relay.inherit_headers, each.first) == 0;
  });
  return {headers, cause.group};
}

// A reset leaves `causes` alone, so that table knows which events a rebuild delivers again.
Ledger::Begetting Ledger::append_sequel(sqlite::Transaction& tx, const SubscriberPlan& subscriber,
                                        const Event& cause) {
  const Number number = number_of(cause);
  if (tx.db().exec(fmt::format("INSERT OR IGNORE INTO causes VALUES ('{}', {})", subscriber.name,
                               integer(number))) == 0) {
    const std::string payload = fmt::format("{}{}}}", payload_start, integer(number));
    const NewEvent echo{echo_tag, payload, {.headers = cause.headers}};
    note_id(number, tx.append(echo));
    return may_have_echo(number) ? Begetting::none : Begetting::again;
  }
  store(tx, {"b", "", {.key = cause.key}}, inherited_from(cause));
  return Begetting::first;
}

// A discard deletes the row that knew of the event's earlier delivery.
bool Ledger::may_have_echo(Number number) const {
  return discarded_.contains(number) && given(number).headers.contains(header::begets);
}

std::optional<Number> Ledger::number_with(const EventId& id) const {
  const auto found = numbers_.find(id);
  return found == numbers_.end() ? std::nullopt : std::optional{found->second};
}

void Ledger::check_headers(Number number, const Headers& headers) const {
  if (headers == given(number).headers) return;
  trace_->fail(name_of(number) + " has other headers than it was given or must inherit",
               {name_of(number)});
}

void Ledger::note_committed(std::span<const Number> numbers) {
  committed_.insert(committed_.end(), numbers.begin(), numbers.end());
}

void Ledger::note_rolled_back(std::span<const Number> numbers) {
  rolled_back_.insert(numbers.begin(), numbers.end());
}

void Ledger::note_call(const SubscriberPlan& subscriber,
                       std::span<const Delivery* const> deliveries) {
  const auto batch = std::make_shared<std::vector<Number>>();
  for (const Delivery* delivery : deliveries) {
    const Event& event = delivery->event();
    const Number number = number_of(event);
    const std::string name = name_of(number);
    trace_->note("{} runs {} attempt {}", subscriber.name, name, event.attempt);
    if (rolled_back_.contains(number)) trace_->fail(name + " was rolled back, and runs", {name});
    check_headers(number, event.headers);
    if (event.tag != given(number).tag || event.key != given(number).key) {
      trace_->fail(name + " has another tag or key than it was given", {name});
    }
    if (event.group != given(number).group) {
      trace_->fail(name + " has another group than it was given or must inherit", {name});
    }
    Record& own = records_[{subscriber.name, number}];
    if (own.calls++ == 0) {
      own.idempotency_key = delivery->idempotency_key();
      own.first_called = ++ticks_;
      own.first_batch = batch;
    } else if (own.idempotency_key != delivery->idempotency_key()) {
      trace_->fail(name + " has another idempotency key than before", {name});
    }
    batch->push_back(number);
  }
}

void Ledger::note_success(const SubscriberPlan& subscriber, Number number) {
  Record& own = records_[{subscriber.name, number}];
  if (own.first_succeeded == 0) own.first_succeeded = ++ticks_;
}

Ledger::Begetting Ledger::write_effect(sqlite::Transaction& tx, const SubscriberPlan& subscriber,
                                       const Event& event) {
  const Number number = number_of(event);
  tx.after_commit([trace = trace_, &subscriber, number] {
    trace->note("{} has committed its effect for {}", subscriber.name, name_of(number));
  });
  tx.db().exec(
      fmt::format("INSERT INTO effects VALUES ('{}', {})", subscriber.name, integer(number)));
  if (!event.headers.contains(header::begets)) return Begetting::none;
  return append_sequel(tx, subscriber, event);
}

void Ledger::reset(sqlite::Transaction& tx, const SubscriberPlan& subscriber) {
  tx.db().exec(fmt::format("DELETE FROM effects WHERE subscriber = '{}'", subscriber.name));
}

void Ledger::note_discard(std::string_view subscriber, Number number) {
  trace_->note("discards {} for {}", name_of(number), subscriber);
  records_[{std::string{subscriber}, number}].discarded = true;
  discarded_.insert(number);
}

const Ledger::Record& Ledger::record(std::string_view subscriber, Number number) const {
  static const Record none;
  const auto found = records_.find({std::string{subscriber}, number});
  return found == records_.end() ? none : found->second;
}

int Ledger::calls(const SubscriberPlan& subscriber, Number number) const {
  return record(subscriber.name, number).calls;
}

bool Ledger::succeeded(const SubscriberPlan& subscriber, Number number) const {
  return record(subscriber.name, number).first_succeeded != 0;
}

std::uint64_t Ledger::judge(SQLite::Database& db, const std::set<Number>& erased) const {
  std::set<Number> dead;
  for (SQLite::Statement rows{db, "SELECT payload FROM outbox_events WHERE failed_at IS NOT NULL"};
       rows.executeStep();) {
    dead.insert(number_in(rows.getColumn(0).getText()));
  }
  std::vector<Order> orders;
  std::set<Number> stored;
  for (SQLite::Statement rows{db, "SELECT * FROM orders ORDER BY rowid"}; rows.executeStep();) {
    Order& order =
        orders.emplace_back(Number{rows.getColumn(0).getInt64()}, rows.getColumn(1).getString());
    if (!rows.isColumnNull(2)) order.key = rows.getColumn(2).getString();
    order.is_erased = erased.contains(order.number);
    stored.insert(order.number);
    const bool wanted = std::ranges::any_of(plan_->subscribers, [&](const SubscriberPlan& each) {
      return each.handler_for(order.tag);
    });
    if (!wanted && !order.is_erased && !dead.contains(order.number)) {
      const std::string name = name_of(order.number);
      trace_->fail(name + " is lost: it has no subscriber, and is no dead letter", {name});
    }
  }
  for (const Number number : committed_) {
    const std::string name = name_of(number);
    if (!stored.contains(number)) trace_->fail(name + " is lost, though it was committed", {name});
  }
  for (const SubscriberPlan& each : plan_->subscribers) judge_subscriber(db, each, orders);
  judge_sequels(db);
  return orders.size();
}

void Ledger::judge_sequels(SQLite::Database& db) const {
  SQLite::Statement echoes{db, "SELECT payload FROM outbox_events WHERE event_tag = ?"};
  for (echoes.bind(1, echo_tag); echoes.executeStep();) {
    const Number cause = number_in(echoes.getColumn(0).getText());
    if (may_have_echo(cause)) continue;
    trace_->fail("what a handler appends for " + name_of(cause) + " is stored twice",
                 {name_of(cause)});
  }
}

void Ledger::judge_subscriber(SQLite::Database& db, const SubscriberPlan& subscriber,
                              const std::vector<Order>& orders) const {
  const auto fail = [&](Number number, std::string_view what, std::optional<Number> other = {}) {
    const std::string second = other ? name_of(*other) : "";
    trace_->fail(fmt::format("for {}, {} {}{}", subscriber.name, name_of(number), what, second),
                 {name_of(number), other ? second : name_of(number)});
  };
  std::map<Number, std::int64_t> places;
  SQLite::Statement effects{db, "SELECT number, rowid FROM effects WHERE subscriber = ?"};
  for (effects.bind(1, subscriber.name); effects.executeStep();) {
    const Number number{effects.getColumn(0).getInt64()};
    if (!places.emplace(number, effects.getColumn(1).getInt64()).second) {
      fail(number, "is doubled: it has two effects");
    }
  }

  std::map<std::string, Number> last_called;
  std::map<std::string, Number> last_effect;
  for (const auto& [number, tag, key, is_erased] : orders) {
    const HandlerPlan* handler = subscriber.handler_for(tag);
    const Record& own = record(subscriber.name, number);
    if (handler == nullptr && own.calls > 0) fail(number, "has run with no subscription");
    if (handler == nullptr || own.discarded || is_erased) continue;
    // An event whose every row was discarded is no longer in the history.
    if (subscriber.late && own.calls == 0 && discarded_.contains(number)) continue;
    const bool has_effect = places.contains(number);
    if (handler->kind == Kind::calls ? own.first_succeeded == 0 : !has_effect)
      fail(number, "is lost");
    if (!key) continue;

    if (const auto before = last_called.find(*key); before != last_called.end()) {
      const std::uint64_t ended = record(subscriber.name, before->second).first_succeeded;
      const std::vector<Number>& batch = *own.first_batch;
      if (ended > own.first_called &&
          std::ranges::find(batch, before->second) > std::ranges::find(batch, number)) {
        fail(number, "is out of order: it started before the end of ", before->second);
      }
    }
    last_called[*key] = number;
    if (!has_effect) continue;
    if (const auto before = last_effect.find(*key);
        before != last_effect.end() && places.at(before->second) > places.at(number)) {
      fail(number, "is out of order: its effect came before that of ", before->second);
    }
    last_effect[*key] = number;
  }
}

}  // namespace onceward::sim
