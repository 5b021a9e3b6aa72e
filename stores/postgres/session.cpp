#include <spdlog/fmt/fmt.h>

#include <set>

#include "runtime/bytes.hpp"
#include "runtime/event_format.hpp"
#include "stores/postgres/outbox.hpp"
#include "stores/postgres/transaction.hpp"
#include "stores/postgres/values.hpp"

namespace onceward::postgres {
namespace {

using namespace detail;

/// Far below the 1 GB that one message to the server can hold.
constexpr std::size_t statement_payload_bytes = std::size_t{16} << 20U;

// In these, {0} is the schema and {1} the time.
constexpr std::string_view insert_event = R"(
  INSERT INTO {0}.outbox_events (id, event_tag, payload, ordering_key, headers, created_at, available_at)
  VALUES ($1, $2, $3, $4, $5, {1}, {1} + $6))";

constexpr std::string_view insert_events = R"(
  INSERT INTO {0}.outbox_events (id, event_tag, payload, ordering_key, headers, created_at, available_at)
  SELECT id, tag, payload, key, headers, {1}, {1} + delay_ms
  FROM unnest($1::uuid[], $2::text[], $3::text[], $4::text[], $5::text[], $6::bigint[])
    AS fresh (id, tag, payload, key, headers, delay_ms) {2})";

constexpr std::string_view find_conflicts = R"(
  SELECT (SELECT e.event_tag <> given.tag OR e.payload <> given.payload
          FROM {0}.outbox_events e WHERE e.id = given.id) IS TRUE
  FROM unnest($1::uuid[], $2::text[], $3::text[]) WITH ORDINALITY AS given (id, tag, payload, n)
  ORDER BY n)";

constexpr std::string_view insert_receipt = R"(
  INSERT INTO {0}.{2}_receipts (consumer, event_id, created_at) VALUES ({3}, {4}, {1})
  ON CONFLICT DO NOTHING)";

constexpr std::string_view insert_receipts = R"(
  INSERT INTO {0}.{2}_receipts (consumer, event_id, created_at)
  SELECT {3}, unnest({4}::text[]), {1} ON CONFLICT DO NOTHING RETURNING event_id)";

constexpr std::string_view insert_intent = R"(
  INSERT INTO {0}.outbox_intents (kind, scope, key, fingerprint, result, created_at)
  VALUES ({2}, {3}, decode('{4}', 'hex'), {1}) ON CONFLICT DO NOTHING)";

constexpr std::string_view upsert_version = R"(
  INSERT INTO {0}.outbox_versions AS v (kind, scope, key, version) VALUES ({1}, {2})
  ON CONFLICT (kind, scope, key) DO UPDATE SET version = excluded.version
  WHERE v.version < excluded.version)";

constexpr std::string_view step_version = R"(
  UPDATE {0}.outbox_versions SET version = {2} WHERE (kind, scope, key) = ({1}) AND version = {2} - 1)";

// The setting is gone if the user's code has ended the transaction, and then nothing is settled.
constexpr std::string_view finish_rows = R"(
  SELECT {0}.outbox_finish({1}, {2}, {3}) WHERE current_setting('onceward.effect', true) = 'on')";

constexpr std::string_view finish_row = "CALL {}.outbox_finish_one({}, '{}', {})";

std::string columns_of(RecordKey key) {
  return fmt::format("{}, {}, {}", literal(key.kind), literal(key.scope), literal(key.key));
}

const char* nullable(const std::optional<std::string>& text) {
  return text ? text->c_str() : nullptr;
}

struct EventArrays {
  explicit EventArrays(std::span<const NewRow> rows) {
    for (const auto& [id, event] : rows) {
      ids.add(id);
      tags.add(event->tag);
      payloads.add(event->payload);
      keys.add(event->options.key);
      headers.add(headers_column(event->options.headers));
      delays.add(event->options.delay);
    }
  }

  Array ids, tags, payloads, keys, headers, delays;
};

// Calls `each` with as many rows at a time as one statement should carry.
template <class Each>
void in_statements(std::span<const NewRow> rows, const Each& each) {
  while (!rows.empty()) {
    std::size_t count = 0;
    for (std::size_t bytes = 0; count < rows.size() && bytes < statement_payload_bytes; ++count) {
      bytes += rows[count].event->payload.size() + limits::name_bytes;
    }
    each(rows.first(count));
    rows = rows.subspan(count);
  }
}

/// The statements of a session, on a transaction that someone else begins and ends.
class SqlSession : public Session {
 public:
  explicit SqlSession(const Outbox& outbox) : outbox_{outbox} {}

  void insert(std::span<const NewRow> rows) override {
    if (rows.size() > 1) {
      in_statements(rows, [&](std::span<const NewRow> some) { insert_many(some, ""); });
      return;
    }
    run([&](pqxx::transaction_base& transaction) { return insert_one(transaction, rows.front()); });
  }

  std::vector<Insertion> insert_if_absent(std::span<const NewRow> rows) override {
    std::vector<Insertion> insertions;
    in_statements(rows, [&](std::span<const NewRow> some) {
      const pqxx::result result = insert_many(some, "ON CONFLICT (id) DO NOTHING RETURNING id");
      std::set<std::string_view> inserted = first_column(result);
      pqxx::result conflicts;
      if (inserted.size() < some.size()) {
        const EventArrays given{some};
        conflicts = execute_with(fmt::format(find_conflicts, outbox_.schema), given.ids.text(),
                                 given.tags.text(), given.payloads.text());
      }
      for (int at = 0; const NewRow& row : some) {
        if (inserted.erase(row.id.str()) > 0) {
          insertions.push_back(Insertion::inserted);
        } else {
          insertions.push_back(conflicts[at][0].as<bool>() ? Insertion::conflict
                                                           : Insertion::duplicate);
        }
        ++at;
      }
    });
    return insertions;
  }

  void ensure_slice(std::string_view slice) override {
    if (has_receipts(slice)) return;
    if (outbox_.migrate == Migrate::never) refuse_missing_receipts(slice);
    execute(outbox_.lock_for_ddl());
    if (!has_receipts(slice)) execute(slice_sql(slice, outbox_.schema + '.'));
  }

  std::vector<bool> add_receipts(Consumer consumer, std::span<const std::string> keys) override {
    // That is much quicker to plan.
    if (keys.size() == 1) {
      return {execute(fmt::format(insert_receipt, outbox_.schema, outbox_.now(), consumer.slice,
                                  literal(consumer.name), literal(keys.front())))
                  .affected_rows() > 0};
    }
    Array wanted;
    for (const std::string& key : keys) wanted.add(key);
    const pqxx::result result =
        execute(fmt::format(insert_receipts, outbox_.schema, outbox_.now(), consumer.slice,
                            literal(consumer.name), wanted.literal()));
    std::vector<bool> fresh(keys.size(), true);
    if (static_cast<std::size_t>(result.size()) == keys.size()) return fresh;
    const std::set<std::string_view> inserted = first_column(result);
    for (std::size_t at = 0; at < keys.size(); ++at) fresh[at] = inserted.contains(keys[at]);
    return fresh;
  }

  std::optional<Intent> add_intent(RecordKey key, const Intent& intent) override {
    // The cleaner may delete the record between the two statements.
    while (execute(fmt::format(insert_intent, outbox_.schema, outbox_.now(), columns_of(key),
                               literal(intent.fingerprint), to_hex(intent.result)))
               .affected_rows() == 0) {
      const pqxx::result first =
          execute(fmt::format("SELECT fingerprint, encode(result, 'hex') FROM {}.outbox_intents "
                              "WHERE (kind, scope, key) = ({})",
                              outbox_.schema, columns_of(key)));
      if (!first.empty())
        return Intent{std::string{text_of(first[0][0])}, from_hex(text_of(first[0][1]))};
    }
    return std::nullopt;
  }

  void set_intent_result(RecordKey key, std::string_view result) override {
    execute(fmt::format(
        "UPDATE {}.outbox_intents SET result = decode('{}', 'hex') WHERE (kind, scope, key) = ({})",
        outbox_.schema, to_hex(result), columns_of(key)));
  }

  std::optional<Version> advance_version(RecordKey key, Version next, Advance rule) override {
    const auto number = static_cast<std::int64_t>(next);
    const std::string advance =
        rule == Advance::from_any_lower || number == 1
            ? fmt::format(upsert_version, outbox_.schema, columns_of(key), number)
            : fmt::format(step_version, outbox_.schema, columns_of(key), number);
    if (execute(advance).affected_rows() > 0) return std::nullopt;
    return Version{integer_of(execute(
        fmt::format("SELECT max(version) FROM {}.outbox_versions WHERE (kind, scope, key) = ({})",
                    outbox_.schema, columns_of(key)))[0][0])};
  }

  std::vector<EventId> finish(std::span<const RowRef> rows, Finish how) override {
    RowList list;
    for (const RowRef& row : rows) list.add(row);
    const pqxx::result result =
        execute(fmt::format(finish_rows, outbox_.schema, outbox_.manual_ms().value_or("NULL"),
                            how == Finish::processed, list.arguments()));
    if (result.empty()) refuse_ended_early();
    const std::string_view stale = text_of(result[0][0]);
    std::vector<EventId> lost;
    for (const RowRef& row : rows) {
      if (stale != "{}" && stale.find(row.id.str()) != std::string_view::npos)
        lost.push_back(row.id);
    }
    return lost;
  }

  void savepoint() override { execute("SAVEPOINT onceward"); }
  void release_savepoint() override { execute("RELEASE onceward"); }
  void undo_savepoint() override { execute("ROLLBACK TO onceward; RELEASE onceward"); }

 protected:
  [[nodiscard]] const Outbox& outbox() const { return outbox_; }

  pqxx::result insert_one(pqxx::transaction_base& transaction, const NewRow& row) {
    const auto sql = [&] { return fmt::format(insert_event, outbox_.schema, outbox_.now()); };
    const auto& [tag, payload, options] = *row.event;
    const std::optional<std::string> headers = headers_column(options.headers);
    const auto with_values = [&](const auto&... values) {
      const std::string name = "onceward_append";
      return !outbox_.manual_ms() && prepare(name, sql)
                 ? exec_prepared(transaction, name, values...)
                 : exec_params(transaction, sql(), values...);
    };
    return with_values(row.id.str(), tag, payload, nullable(options.key), nullable(headers),
                       options.delay.count());
  }

  /// As `Lease::prepare`.
  virtual bool prepare(const std::string& /*name*/, const std::function<std::string()>& /*sql*/) {
    return false;
  }

  /// Makes Onceward's own calls, and throws their errors as `StoreError`.
  virtual pqxx::result run(const Calls& calls) = 0;

  virtual pqxx::result execute(const std::string& sql) {
    return run([&](pqxx::transaction_base& transaction) { return transaction.exec(sql); });
  }

 private:
  template <class... Values>
  pqxx::result execute_with(const std::string& sql, const Values&... values) {
    return run([&](pqxx::transaction_base& transaction) {
      return exec_params(transaction, sql, values...);
    });
  }

  pqxx::result insert_many(std::span<const NewRow> rows, std::string_view ending) {
    const EventArrays fresh{rows};
    return execute_with(fmt::format(insert_events, outbox_.schema, outbox_.now(), ending),
                        fresh.ids.text(), fresh.tags.text(), fresh.payloads.text(),
                        fresh.keys.text(), fresh.headers.text(), fresh.delays.text());
  }

  static std::set<std::string_view> first_column(const pqxx::result& result) {
    std::set<std::string_view> values;
    for (const auto& row : result) values.insert(text_of(row[0]));
    return values;
  }

  bool has_receipts(std::string_view slice) {
    const pqxx::result found = execute(
        fmt::format("SELECT {}, EXISTS (SELECT FROM {}.outbox_slices WHERE name = '{}')",
                    outbox_.has_table(fmt::format("'{}_receipts'", slice)), outbox_.schema, slice));
    const bool exists = found[0][0].as<bool>();
    if (exists && !found[0][1].as<bool>()) refuse_foreign_receipts(slice);
    return exists;
  }

  const Outbox& outbox_;
};

class OwnedSession final : public SqlSession {
 public:
  OwnedSession(Pool& pool, const Outbox& outbox, const SessionOptions& options)
      : SqlSession{outbox}, transaction_{pool, options} {}

  void* native() override {
    insert_held();
    return &transaction_.work();
  }

  // If nothing follows it, the INSERT is the whole transaction, in one round trip.
  void insert(std::span<const NewRow> rows) override {
    if (rows.size() == 1 && transaction_.untouched() && !held_) {
      held_.emplace(rows.front().id, *rows.front().event);
    } else {
      SqlSession::insert(rows);
    }
  }

  void must_finish(std::span<const RowRef> rows, Finish how) override {
    if (rows.size() == 1 && how == Finish::processed && savepoints_ == 0 && !settles_) {
      settles_ = rows.front();
    } else {
      SqlSession::must_finish(rows, how);
    }
  }

  void savepoint() override {
    SqlSession::savepoint();
    ++savepoints_;
  }

  void release_savepoint() override {
    SqlSession::release_savepoint();
    --savepoints_;
  }

  void undo_savepoint() override {
    SqlSession::undo_savepoint();
    --savepoints_;
  }

  void commit() override {
    if (held_ && transaction_.untouched() && !settles_) {
      transaction_.commit_alone([&](pqxx::transaction_base& on) { return insert_one(on, held()); });
      return;
    }
    insert_held();
    try {
      // PostgreSQL turns COMMIT into ROLLBACK after a swallowed error. A statement makes that
      // throw.
      transaction_.commit_after(
          settles_ ? fmt::format(finish_row, outbox().schema, outbox().manual_ms().value_or("NULL"),
                                 settles_->id.str(), static_cast<std::int64_t>(settles_->fence))
                   : "SAVEPOINT onceward");
    } catch (const StaleFence&) {
      throw TakenOver{{settles_.value().id}};
    }
  }

  [[noreturn]] void rethrow() override { transaction_.lease().rethrow(Author::user); }

 private:
  pqxx::result run(const Calls& calls) override {
    insert_held();
    return transaction_.run(calls);
  }

  pqxx::result execute(const std::string& sql) override {
    insert_held();
    return transaction_.execute(sql);
  }

  bool prepare(const std::string& name, const std::function<std::string()>& sql) override {
    return transaction_.lease().prepare(name, sql);
  }

  [[nodiscard]] NewRow held() const { return {held_->first, &held_->second}; }

  void insert_held() {
    if (!held_) return;
    transaction_.run([&](pqxx::transaction_base& on) { return insert_one(on, held()); });
    held_.reset();
  }

  LazyTransaction transaction_;
  std::optional<std::pair<EventId, NewEvent>> held_;
  std::optional<RowRef> settles_;  ///< With the commit.
  int savepoints_ = 0;
};

class BorrowedSession final : public SqlSession {
 public:
  BorrowedSession(pqxx::transaction_base& transaction, const Outbox& outbox)
      : SqlSession{outbox}, transaction_{transaction} {
    if (dynamic_cast<pqxx::dbtransaction*>(&transaction) == nullptr)
      refuse_append_outside_transaction();
  }

  void* native() override { return &transaction_; }
  void commit() override {}
  [[noreturn]] void rethrow() override { translate(Author::user, transaction_.conn().is_open()); }

 private:
  pqxx::result run(const Calls& calls) override {
    try {
      return calls(transaction_);
    } catch (const pqxx::usage_error&) {
      refuse_append_outside_transaction();
    } catch (...) {
      translate(Author::onceward, transaction_.conn().is_open());
    }
  }

  pqxx::transaction_base& transaction_;
};

}  // namespace

std::unique_ptr<Session> begin_session(Pool& pool, const Outbox& outbox,
                                       const SessionOptions& options) {
  return std::make_unique<OwnedSession>(pool, outbox, options);
}

std::unique_ptr<Session> borrow_session(pqxx::transaction_base& transaction, const Outbox& outbox) {
  return std::make_unique<BorrowedSession>(transaction, outbox);
}

}  // namespace onceward::postgres
