#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <set>
#include <tuple>

#include "runtime/event/event_format.hpp"
#include "stores/d1/outbox.hpp"
#include "stores/sqlite_dialect/statements.hpp"

namespace onceward::d1 {

using namespace detail;

namespace {

/// How many keys go in one parameter.
constexpr std::size_t keys_per_list = 1000;

// ?1 a list of ids.
constexpr std::string_view select_events = R"(
  SELECT e.id, event_tag, payload FROM json_each(?1) k CROSS JOIN outbox_events e ON e.id = k.value)";

// ?1 a list of keys, ?2 the consumer, ?3 now.
constexpr std::string_view select_receipts = R"(
  SELECT event_id FROM json_each(?1) k CROSS JOIN {}_receipts ON consumer = ?2 AND event_id = k.value)";

constexpr std::string_view insert_receipts = R"(
  INSERT INTO {}_receipts (consumer, event_id, created_at) SELECT ?2, value, ?3 FROM json_each(?1))";

// ?1 a list of keys, ?2 kind, ?3 scope.
constexpr std::string_view select_intents = R"(
  SELECT i.key, fingerprint, result FROM json_each(?1) k
  CROSS JOIN outbox_intents i ON kind = ?2 AND scope = ?3 AND i.key = k.value)";

// As text, which keeps all of its digits.
constexpr std::string_view select_version = R"(
  SELECT CAST(version AS TEXT) AS version FROM outbox_versions WHERE kind = ?1 AND scope = ?2 AND key = ?3)";

constexpr std::string_view select_timer = "SELECT 1 FROM outbox_timers WHERE name = ?1";

/// The pragmas that D1 lets a batch switch on. `defer_foreign_keys` ends with the batch.
constexpr auto lasting_pragmas = std::to_array<std::string_view>(
    {"case_sensitive_like", "ignore_check_constraints", "legacy_alter_table", "recursive_triggers",
     "reverse_unordered_selects"});

bool mentions(std::string_view sql, std::string_view word) {
  const auto lower = [](unsigned char byte) { return static_cast<char>(std::tolower(byte)); };
  return !std::ranges::search(sql, word, {}, lower).empty();
}

/// Calls `use` with lists that hold all of `keys` between them.
template <class Use>
void in_lists(std::span<const std::string> keys, const Use& use) {
  for (std::size_t at = 0; at < keys.size(); at += keys_per_list) {
    use(json_list(keys.subspan(at, std::min(keys_per_list, keys.size() - at))));
  }
}

Statement guard_absent(std::string_view select, std::vector<Value> values) {
  return guard(fmt::format("NOT EXISTS ({})", select), std::move(values), outdated);
}

template <class Time>
Statement insert_statement(const EventId& id, const NewEvent& event, const Time& time) {
  const auto& [tag, payload, options] = event;
  const std::optional<std::string> headers = headers_column(options.headers);
  const std::size_t bytes =
      payload.size() + tag.size() + headers.value_or("").size() + options.key.value_or("").size();
  if (bytes > limits::event_bytes) {
    throw InvalidInput{fmt::format(
        "the event is {} bytes, and the limit on D1 is {}; store the content elsewhere, and append "
        "a reference to it",
        bytes, limits::event_bytes)};
  }
  std::vector<Value> values{
      id.str(),    tag,           payload, time(Duration{}), time(first_delay(options)),
      options.key, options.group, headers};
  if (!options.timer) return Statement{sqlite_dialect::insert_event, std::move(values)};
  values.emplace_back(*options.timer);
  values.push_back(options.max_delay ? Value(options.max_delay->count()) : Value(std::nullopt));
  return Statement{sqlite_dialect::upsert_timer, std::move(values)};
}

}  // namespace

/// Collects statements in a batch. It answers from what is committed and from its own writes, and
/// guards each write that rests on such an answer.
class BatchSession final : public Session {
 public:
  /// Without a `borrowed` batch it has one of its own.
  BatchSession(Database& database, Migrate migrate, const SessionOptions& options, Batch* borrowed)
      : database_{&database},
        migrate_{migrate},
        sending_{.abort = options.abort},
        batch_{borrowed != nullptr ? borrowed : &own_} {
    // A handler that waited out a 429 would pass its deadline, and so use up an attempt.
    if (options.timeout) sending_.longest_wait = *options.timeout / 4;
  }

  void* native() override { return batch_; }

  void run_user_sql(const std::string& sql,
                    std::span<const std::optional<std::string>> values) override {
    batch_->add(sql, {values.begin(), values.end()});
  }

  void end_handler() override {
    std::set<std::string_view> switched;
    for (const Statement& statement : std::span{batch_->statements_}.subspan(examined_)) {
      if (!mentions(statement.sql(), "pragma")) continue;
      if (mentions(statement.sql(), "defer_foreign_keys")) assign(defers_, true);
      for (const std::string_view pragma : lasting_pragmas) {
        if (mentions(statement.sql(), pragma)) switched.insert(pragma);
      }
    }
    for (const std::string_view pragma : switched) batch_->add(switch_off(pragma));
    switched_.merge(switched);
    assign(examined_, batch_->statements_.size());
  }

  // Switching it off would make SQLite forget the violations that it has put off.
  bool prepare_next_handler() override { return !defers_; }

  void insert(std::span<const NewRow> rows) override {
    std::vector<Statement> statements;
    for (const NewRow& row : rows) statements.push_back(insertion(row));
    for (Statement& statement : statements) batch_->add(std::move(statement));
    for (const NewRow& row : rows) note(row);
  }

  std::vector<Insertion> insert_if_absent(std::span<const NewRow> rows) override {
    std::vector<std::string> unseen;
    for (const NewRow& row : rows) {
      static_cast<void>(insertion(row));
      if (row.event->options.id && !events_.contains(row.id.str())) unseen.push_back(row.id.str());
    }
    in_lists(unseen, [&](const std::string& list) {
      for (Record& found : read(select_events, {list})) {
        events_[found["id"].text()] = {found["event_tag"].text(), found["payload"].text()};
      }
    });
    std::erase_if(unseen, [&](const std::string& id) { return events_.contains(id); });
    in_lists(unseen,
             [&](const std::string& list) { batch_->add(guard_absent(select_events, {list})); });

    std::vector<Insertion> insertions;
    for (const NewRow& row : rows) {
      const auto known = events_.find(row.id.str());
      if (known == events_.end()) {
        insert({&row, 1});
        insertions.push_back(Insertion::inserted);
      } else {
        const bool same = known->second == Content{row.event->tag, row.event->payload};
        insertions.push_back(same ? Insertion::duplicate : Insertion::conflict);
      }
    }
    return insertions;
  }

  void set_timers(std::span<const NewRow> rows) override {
    for (const NewRow& row : rows) {
      batch_->add(insertion(row));
      if (!is_dropping_) assign(has_timer_[*row.event->options.timer], std::optional{true});
    }
  }

  void bury(const Settlement& death, std::string_view payload) override {
    batch_->add(sqlite_dialect::lease_for_burial,
                {death.ref.id.str(), static_cast<std::int64_t>(death.ref.fence), payload});
    std::optional<Timestamp> now;
    add_end_of_lease(*batch_, *database_, death, now);
  }

  bool cancel_timer(std::string_view name) override {
    if (is_dropping_) return false;
    std::optional<bool>& known = has_timer_[std::string{name}];
    const bool exists = known ? *known : !read(select_timer, {name}).empty();
    if (!known) {
      batch_->add(guard(fmt::format("EXISTS ({}) = ?2", select_timer), {name, exists}, outdated));
    }
    batch_->add(sqlite_dialect::delete_timer, {name});
    assign(known, std::optional{false});
    return exists;
  }

  // The table is made at once, so that it can be read. A rollback leaves it empty.
  void ensure_slice(std::string_view slice) override {
    if (slices_.contains(slice)) return;
    d1::ensure_slice(*database_, slice, migrate_);
    slices_.emplace(slice);
  }

  void presume_no_receipt(std::string_view consumer, const EventId& event) override {
    has_receipt_.try_emplace({std::string{consumer}, event.str()}, false);
  }

  std::vector<bool> add_receipts(Consumer consumer, std::span<const std::string> keys) override {
    const std::string name{consumer.name};
    std::vector<std::string> unseen;
    for (const std::string& key : keys) {
      if (!has_receipt_.contains({name, key})) unseen.push_back(key);
    }
    in_lists(unseen, [&](const std::string& list) {
      for (Record& found : read(fmt::format(select_receipts, consumer.slice), {list, name})) {
        has_receipt_[{name, found["event_id"].text()}] = true;
      }
    });
    std::vector<bool> fresh;
    for (const std::string& key : keys) {
      fresh.push_back(!has_receipt_[{name, key}]);
      if (!fresh.back()) continue;
      assign(has_receipt_[{name, key}], true);
      if (batch_ == &own_) {
        extend(receipts_[{std::string{consumer.slice}, name}], std::span{&key, 1});
      } else {
        write_receipts(*batch_, consumer, {&key, 1});
      }
    }
    return fresh;
  }

  std::vector<std::optional<Intent>> add_intents(std::string_view kind, std::string_view scope,
                                                 std::span<const NewIntent> intents) override {
    read_intents(kind, scope, intents);
    std::vector<std::optional<Intent>> firsts;
    for (const auto& [key, intent] : intents) {
      std::optional<Intent>& known = intents_[name_of({kind, scope, key})];
      firsts.push_back(known);
      if (known) continue;
      batch_->add(guard_absent(select_intents, {json_list(std::span{&key, 1}), kind, scope}));
      batch_->add(sqlite_dialect::insert_intent, {kind, scope, key, intent.fingerprint,
                                                  Value::blob(intent.result), database_->time()});
      assign(known, std::optional{intent});
    }
    return firsts;
  }

  void set_intent_result(ScopedKey key, std::string_view result) override {
    batch_->add(sqlite_dialect::update_intent, {Value::blob(result), key.kind, key.scope, key.key});
    std::optional<Intent>& known = intents_[name_of(key)];
    assign(known, std::optional{Intent{known.value().fingerprint, std::string{result}}});
  }

  std::optional<Version> advance_version(ScopedKey key, Version next, Advance rule) override {
    if (!versions_.contains(name_of(key))) {
      auto found = read(select_version, {key.kind, key.scope, key.key});
      versions_[name_of(key)] =
          found.empty() ? std::nullopt : std::optional{Version{found[0]["version"].integer()}};
    }
    std::optional<Version>& current = versions_[name_of(key)];
    if (!sqlite_dialect::may_advance(current, next, rule)) return current.value_or(Version{0});
    const auto digits = [](Version version) {
      return std::to_string(static_cast<std::int64_t>(version));
    };
    const Value seen = current ? Value(digits(*current)) : Value(std::nullopt);
    batch_->add(guard(fmt::format("({}) IS ?4", select_version),
                      {key.kind, key.scope, key.key, seen}, outdated));
    batch_->add(sqlite_dialect::upsert_version,
                {key.kind, key.scope, key.key, static_cast<std::int64_t>(next)});
    assign(current, std::optional{next});
    return std::nullopt;
  }

  std::vector<EventId> finish(std::span<const RowRef> rows, Finish how) override {
    std::vector<EventId> lost = stale(*database_, rows, sending_);
    if (how == Finish::processed) batch_->add(process(*database_, rows));
    return lost;
  }

  void must_finish(std::span<const RowRef> rows, Finish how) override {
    if (rows.empty()) return;
    extend(held_, rows);
    if (how == Finish::processed) batch_->add(process(*database_, rows));
  }

  void require_rows(std::span<const EventId> rows) override {
    if (own_.statements_.empty() && receipts_.empty()) return;
    batch_->add(guard(fmt::format("NOT EXISTS ({})", sqlite_dialect::select_missing_rows),
                      {sqlite_dialect::id_list(rows)}, taken_over));
  }

  void begin_dropping_appends() override {
    batch_->add(sqlite_dialect::begin_dropping);
    assign(is_dropping_, true);
  }

  void end_dropping_appends() override {
    for (const std::string_view statement : sqlite_dialect::end_dropping) batch_->add(statement);
    assign(is_dropping_, false);
  }

  void reset_subscriber(const Recipient& recipient, Registry::Version version) override {
    for (const auto& sql : sqlite_dialect::reset_statements(recipient, version, database_->now())) {
      batch_->add(statement_of(sql));
    }
  }

  void savepoint() override { savepoints_.push_back({batch_->statements_.size(), undo_.size()}); }
  void release_savepoint() override { savepoints_.pop_back(); }
  void undo_savepoint() override {
    const Savepoint mark = savepoints_.back();
    savepoints_.pop_back();
    while (batch_->statements_.size() > mark.statements) batch_->statements_.pop_back();
    for (; undo_.size() > mark.undo; undo_.pop_back()) undo_.back()();
  }

  // These guards go first, or a duplicate could show as an error in one of the user's statements.
  void commit() override {
    if (sending_.abort.stop_requested()) refuse_aborted();
    end_handler();
    Batch whole;
    if (!held_.empty()) whole.add(guard_fences(held_));
    for (const auto& [owner, keys] : receipts_)
      write_receipts(whole, {owner.second, owner.first}, keys);
    for (Statement& statement : own_.statements_) whole.add(std::move(statement));
    try {
      send(whole);
    } catch (const BatchRefused& error) {
      if (!rang(error, taken_over)) throw;
      throw TakenOver{stale(*database_, held_, sending_)};
    }
  }

  [[noreturn]] void rethrow() override { throw; }

 private:
  using Pair = std::pair<std::string, std::string>;
  using Content = Pair;  ///< An event's tag and payload.
  using Name = std::tuple<std::string, std::string, std::string>;

  struct Savepoint {
    std::size_t statements = 0;
    std::size_t undo = 0;
  };

  static Name name_of(ScopedKey key) { return Name{key.kind, key.scope, key.key}; }

  static Statement switch_off(std::string_view pragma) {
    return Statement{fmt::format("PRAGMA {} = OFF", pragma)};
  }

  void read_intents(std::string_view kind, std::string_view scope,
                    std::span<const NewIntent> intents) {
    std::vector<std::string> unseen;
    for (const NewIntent& each : intents) {
      if (!intents_.contains(name_of({kind, scope, each.key}))) unseen.push_back(each.key);
    }
    in_lists(unseen, [&](const std::string& list) {
      for (Record& found : read(select_intents, {list, kind, scope})) {
        intents_[name_of({kind, scope, found["key"].text()})] =
            Intent{found["fingerprint"].text(), found["result"].text()};
      }
    });
  }

  void write_receipts(Batch& batch, Consumer consumer, std::span<const std::string> keys) const {
    in_lists(keys, [&](const std::string& list) {
      batch.add(guard_absent(fmt::format(select_receipts, consumer.slice), {list, consumer.name}));
      batch.add(fmt::format(insert_receipts, consumer.slice),
                {list, consumer.name, database_->time()});
    });
  }

  void send(const Batch& whole) {
    try {
      send_guarded(*database_, whole, sending_);
    } catch (const StoreError&) {
      switch_all_off();
      throw;
    }
  }

  // A batch that fails stops short of its last statements, and its rollback undoes no pragma.
  void switch_all_off() {
    if (switched_.empty()) return;
    Batch batch;
    for (const std::string_view pragma : switched_) batch.add(switch_off(pragma));
    try {
      send_guarded(*database_, batch, sending_);
    } catch (const StoreError&) {
      // Ignored: the caller needs the first error.
    }
  }

  std::vector<Record> read(std::string_view select, std::vector<Value> values) {
    if (sending_.abort.stop_requested()) refuse_aborted();
    return database_->read(Statement{select, std::move(values)}, sending_);
  }

  [[nodiscard]] Statement insertion(const NewRow& row) const {
    return insert_statement(row.id, *row.event,
                            [&](Duration offset) { return database_->time(offset); });
  }

  void note(const NewRow& row) {
    events_[row.id.str()] = {row.event->tag, row.event->payload};
    undo_.emplace_back([this, id = row.id] { events_.erase(id.str()); });
  }

  // Changes that a savepoint can undo.
  template <class T>
  void assign(T& place, T value) {
    undo_.emplace_back([&place, old = std::exchange(place, std::move(value))] { place = old; });
  }

  template <class T>
  void extend(std::vector<T>& list, std::span<const T> more) {
    undo_.emplace_back([&list, size = list.size()] { list.resize(size); });
    list.insert(list.end(), more.begin(), more.end());
  }

  Database* database_;
  Migrate migrate_;
  Sending sending_;
  Batch own_;
  Batch* batch_;

  // As they will be once the batch has run.
  std::set<std::string, std::less<>> slices_;
  std::map<std::string, Content> events_;
  std::map<Pair, bool> has_receipt_;  ///< By consumer and key.
  std::map<Name, std::optional<Intent>> intents_;
  std::map<Name, std::optional<Version>> versions_;
  std::map<std::string, std::optional<bool>> has_timer_;  ///< Those that the batch changes.

  std::map<Pair, std::vector<std::string>> receipts_;  ///< To write, by slice and consumer.
  std::vector<RowRef> held_;
  std::size_t examined_ = 0;  ///< How many statements have been searched for pragmas.
  std::set<std::string_view> switched_;
  bool defers_ = false;
  bool is_dropping_ = false;
  std::vector<Savepoint> savepoints_;
  std::vector<std::function<void()>> undo_;
};

std::unique_ptr<Session> begin_session(Database& database, Migrate migrate,
                                       const SessionOptions& options) {
  if (options.abort.stop_requested()) refuse_aborted();
  return std::make_unique<BatchSession>(database, migrate, options, nullptr);
}

std::unique_ptr<Session> borrow_session(Database& database, Migrate migrate, Batch& batch) {
  return std::make_unique<BatchSession>(database, migrate, SessionOptions{}, &batch);
}

Statement append_statement(const NewEvent& event) {
  validate(event);
  if (event.options.operation_id) {
    throw InvalidInput{
        "one statement cannot honour an operation id; pass the batch and the event to the store's "
        "append"};
  }
  return insert_statement(event.options.id.value_or(EventId::generate()), event, Value::now);
}

}  // namespace onceward::d1
