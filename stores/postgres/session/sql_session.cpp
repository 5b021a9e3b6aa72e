#include "stores/postgres/session/sql_session.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <map>
#include <set>

#include "runtime/base/bytes.hpp"
#include "runtime/event/event_format.hpp"
#include "stores/postgres/connection/pqxx/lists.hpp"
#include "stores/postgres/connection/pqxx/values.hpp"

namespace onceward::postgres {
namespace {

using namespace detail;

/// Far below the 1 GB that one message to the server can hold.
constexpr std::size_t statement_payload_bytes = std::size_t{16} << 20U;

// In these, {0} is the schema and {1} the time.
constexpr std::string_view insert_event = R"(
  INSERT INTO {0}.outbox_events (id, event_tag, payload, ordering_key, headers, created_at, available_at, group_key)
  VALUES ($1, $2, $3, $4, $5, {1}, {1} + $6, $7))";

constexpr std::string_view insert_events = R"(
  INSERT INTO {0}.outbox_events (id, event_tag, payload, ordering_key, headers, created_at, available_at, group_key)
  SELECT id, tag, payload, key, headers, {1}, {1} + delay_ms, group_key
  FROM unnest($1::uuid[], $2::text[], $3::text[], $4::text[], $5::text[], $6::bigint[], $7::text[])
    AS fresh (id, tag, payload, key, headers, delay_ms, group_key) {2})";

// The arrays are those of `insert_events`, and then the names. {2} the max delay. A statement may
// change a row only once, so of several with one name it takes the last.
constexpr std::string_view upsert_timers = R"(
  INSERT INTO {0}.outbox_timers AS t (id, event_tag, payload, ordering_key, headers, created_at, due_at, group_key, name)
  SELECT DISTINCT ON (name COLLATE "C") id, tag, payload, key, headers, {1}, {1} + delay_ms, group_key, name
  FROM unnest($1::uuid[], $2::text[], $3::text[], $4::text[], $5::text[], $6::bigint[], $7::text[], $8::text[])
    WITH ORDINALITY AS fresh (id, tag, payload, key, headers, delay_ms, group_key, name, n)
  ORDER BY name COLLATE "C", n DESC
  ON CONFLICT (name) DO UPDATE SET
    id = excluded.id, event_tag = excluded.event_tag, payload = excluded.payload, headers = excluded.headers,
    ordering_key = excluded.ordering_key, group_key = excluded.group_key,
    due_at = least(excluded.due_at, t.created_at + {2}))";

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

constexpr std::size_t statement_intents = 1000;

constexpr std::string_view insert_intents = R"(
  INSERT INTO {0}.outbox_intents (kind, scope, key, fingerprint, result, created_at)
  VALUES {1} ON CONFLICT DO NOTHING RETURNING key)";

constexpr std::string_view select_intents = R"(
  SELECT key, fingerprint, encode(result, 'hex') FROM {0}.outbox_intents
  WHERE kind = {1} AND scope = {2} AND key = ANY ({3}::text[]))";

constexpr std::string_view upsert_version = R"(
  INSERT INTO {0}.outbox_versions AS v (kind, scope, key, version) VALUES ({1}, {2})
  ON CONFLICT (kind, scope, key) DO UPDATE SET version = excluded.version
  WHERE v.version < excluded.version)";

constexpr std::string_view step_version = R"(
  UPDATE {0}.outbox_versions SET version = {2} WHERE (kind, scope, key) = ({1}) AND version = {2} - 1)";

// The setting is gone if the user's code has ended the transaction, and then nothing is settled.
constexpr std::string_view finish_rows = R"(
  SELECT {0}.outbox_finish({1}, {2}, {3}) WHERE current_setting('onceward.effect', true) = 'on')";

std::string columns_of(ScopedKey key) {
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
      delays.add(first_delay(event->options));
      groups.add(event->options.group);
    }
  }

  Array ids, tags, payloads, keys, headers, delays, groups;
};

// Calls `each` with as many rows at a time as one statement should carry.
template <class Each>
void in_statements(std::span<const NewRow> rows, const Each& each) {
  while (!rows.empty()) {
    std::size_t count = 0;
    for (std::size_t bytes = 0; count < rows.size() && bytes < statement_payload_bytes; ++count) {
      const NewEvent& event = *rows[count].event;
      bytes += event.payload.size() + 2 * limits::name_bytes;
      for (const auto& [name, value] : event.options.headers) bytes += name.size() + value.size();
    }
    each(rows.first(count));
    rows = rows.subspan(count);
  }
}

std::set<std::string_view> first_column(const pqxx::result& result) {
  std::set<std::string_view> values;
  for (const auto& row : result) values.insert(text_of(row[0]));
  return values;
}

}  // namespace

std::string receipt_sql(const Outbox& outbox, std::string_view slice, std::string_view consumer,
                        std::string_view key) {
  return fmt::format(insert_receipt, outbox.schema, outbox.now(), slice, consumer, key);
}

std::string receipts_sql(const Outbox& outbox, std::string_view slice, std::string_view consumer,
                         std::string_view keys) {
  return fmt::format(insert_receipts, outbox.schema, outbox.now(), slice, consumer, keys);
}

void SqlSession::run_user_sql(const std::string& sql,
                              std::span<const std::optional<std::string>> values) {
  std::vector<const char*> texts;
  for (const auto& value : values) texts.push_back(value ? value->c_str() : nullptr);
  pqxx_lists::exec_params(for_user(), sql, texts);
}

void SqlSession::insert(std::span<const NewRow> rows) {
  if (rows.size() > 1) {
    in_statements(rows, [&](std::span<const NewRow> some) { insert_many(some, ""); });
    return;
  }
  run([&](pqxx::transaction_base& transaction) { return insert_one(transaction, rows.front()); });
}

std::vector<Session::Insertion> SqlSession::insert_if_absent(std::span<const NewRow> rows) {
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

void SqlSession::bury(const Settlement& death, std::string_view payload) {
  execute(fmt::format(
      "UPDATE {}.outbox_events SET claimed_until = 0, fence = {}, payload = {} WHERE id = '{}'; {}",
      outbox_.schema, static_cast<std::int64_t>(death.ref.fence), literal(payload),
      death.ref.id.str(), end_leases_sql(outbox_, {&death, 1})));
}

void SqlSession::set_timers(std::span<const NewRow> rows) {
  while (!rows.empty()) {
    const std::optional<Duration> max_delay = rows.front().event->options.max_delay;
    const auto unlike = std::ranges::find_if(
        rows, [&](const NewRow& row) { return row.event->options.max_delay != max_delay; });
    const std::string sql = fmt::format(upsert_timers, outbox_.schema, outbox_.now(),
                                        max_delay ? std::to_string(max_delay->count()) : "NULL");
    in_statements({rows.begin(), unlike}, [&](std::span<const NewRow> some) {
      const EventArrays fresh{some};
      Array names;
      for (const NewRow& row : some) names.add(row.event->options.timer);
      execute_with(sql, fresh.ids.text(), fresh.tags.text(), fresh.payloads.text(),
                   fresh.keys.text(), fresh.headers.text(), fresh.delays.text(),
                   fresh.groups.text(), names.text());
    });
    rows = {unlike, rows.end()};
  }
}

bool SqlSession::cancel_timer(std::string_view name) {
  return execute(fmt::format("DELETE FROM {}.outbox_timers WHERE name = {}", outbox_.schema,
                             literal(name)))
             .affected_rows() > 0;
}

void SqlSession::ensure_slice(std::string_view slice) {
  if (has_receipts(slice)) return;
  if (outbox_.migrate == Migrate::never) refuse_missing_receipts(slice);
  execute(outbox_.lock_for_ddl());
  if (!has_receipts(slice)) execute(slice_sql(slice, outbox_.schema + '.'));
}

std::vector<bool> SqlSession::add_receipts(Consumer consumer, std::span<const std::string> keys) {
  if (keys.size() == 1) {
    return {execute(receipt_statement(consumer, keys.front())).affected_rows() > 0};
  }
  Array given;
  for (const std::string& key : keys) given.add(key);
  const pqxx::result result =
      execute(receipts_sql(outbox_, consumer.slice, literal(consumer.name), given.literal()));
  std::vector<bool> fresh(keys.size(), true);
  if (static_cast<std::size_t>(result.size()) == keys.size()) return fresh;
  const std::set<std::string_view> inserted = first_column(result);
  for (std::size_t at = 0; at < keys.size(); ++at) fresh[at] = inserted.contains(keys[at]);
  return fresh;
}

std::vector<std::optional<Intent>> SqlSession::add_intents(std::string_view kind,
                                                           std::string_view scope,
                                                           std::span<const NewIntent> intents) {
  // Sorted, so that two calls with some of the same keys do not wait for each other in a circle.
  std::map<std::string_view, std::size_t> first_at;
  for (std::size_t at = 0; at < intents.size(); ++at) first_at.try_emplace(intents[at].key, at);
  std::vector<std::optional<Intent>> firsts(intents.size());
  // A key stays open if the cleaner deletes its record between the two statements.
  for (auto open = first_at; !open.empty();) {
    std::vector<std::string_view> keys;
    std::vector<std::string> values;
    for (auto each = open.begin(); each != open.end() && keys.size() < statement_intents; ++each) {
      const auto& [key, intent] = intents[each->second];
      keys.emplace_back(key);
      values.push_back(fmt::format("({}, {}, decode('{}', 'hex'), {})",
                                   columns_of({kind, scope, key}), literal(intent.fingerprint),
                                   to_hex(intent.result), outbox_.now()));
    }
    const pqxx::result added =
        execute(fmt::format(insert_intents, outbox_.schema, fmt::join(values, ", ")));
    for (const auto& row : added) open.erase(text_of(row[0]));
    if (static_cast<std::size_t>(added.size()) == keys.size()) continue;
    Array taken;
    for (const std::string_view key : keys) {
      if (open.contains(key)) taken.add(key);
    }
    for (const auto& row : execute(fmt::format(select_intents, outbox_.schema, literal(kind),
                                               literal(scope), taken.literal()))) {
      firsts[open.at(text_of(row[0]))] =
          Intent{std::string{text_of(row[1])}, from_hex(text_of(row[2]))};
      open.erase(text_of(row[0]));
    }
  }
  for (std::size_t at = 0; at < intents.size(); ++at) {
    const std::size_t first = first_at.at(intents[at].key);
    if (first != at) firsts[at] = firsts[first].value_or(intents[first].intent);
  }
  return firsts;
}

void SqlSession::set_intent_result(ScopedKey key, std::string_view result) {
  execute(fmt::format(
      "UPDATE {}.outbox_intents SET result = decode('{}', 'hex') WHERE (kind, scope, key) = ({})",
      outbox_.schema, to_hex(result), columns_of(key)));
}

std::optional<Version> SqlSession::advance_version(ScopedKey key, Version next, Advance rule) {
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

std::vector<EventId> SqlSession::finish(std::span<const RowRef> rows, Finish how) {
  RowList list;
  for (const RowRef& row : rows) list.add(row);
  const pqxx::result result =
      execute(fmt::format(finish_rows, outbox_.schema, outbox_.manual_ms().value_or("NULL"),
                          how == Finish::processed, list.arguments()));
  if (result.empty()) refuse_ended_early();
  const std::string_view stale = text_of(result[0][0]);
  std::vector<EventId> lost;
  for (const RowRef& row : rows) {
    if (stale != "{}" && stale.find(row.id.str()) != std::string_view::npos) lost.push_back(row.id);
  }
  return lost;
}

void SqlSession::require_rows(std::span<const EventId> rows) {
  Array ids;
  for (const EventId& id : rows) ids.add(id);
  std::vector<EventId> missing;
  for (const auto& row :
       execute(fmt::format("SELECT {}.outbox_missing_rows({})", outbox_.schema, ids.literal()))) {
    missing.push_back(EventId::parse(text_of(row[0])).value());
  }
  if (!missing.empty()) throw TakenOver{std::move(missing)};
}

void SqlSession::begin_dropping_appends() {
  control(fmt::format("{}; {}", begin_dropping[0], begin_dropping[1]));
}
void SqlSession::end_dropping_appends() { control("SET LOCAL onceward.drops_appends = off"); }

void SqlSession::reset_subscriber(const Recipient& recipient, Registry::Version version) {
  execute(reset_sql(outbox_, recipient, version));
}

void SqlSession::savepoint() { control("SAVEPOINT onceward"); }
void SqlSession::release_savepoint() { control("RELEASE onceward"); }
void SqlSession::undo_savepoint() { control("ROLLBACK TO onceward; RELEASE onceward"); }

pqxx::result SqlSession::insert_one(pqxx::transaction_base& transaction, const NewRow& row) {
  const auto sql = [&] { return fmt::format(insert_event, outbox_.schema, outbox_.now()); };
  const auto& [tag, payload, options] = *row.event;
  const std::optional<std::string> headers = headers_column(options.headers);
  const auto with_values = [&](const auto&... values) {
    const std::string name = "onceward_append";
    return !outbox_.manual_ms() && prepare(name, sql) ? exec_prepared(transaction, name, values...)
                                                      : exec_params(transaction, sql(), values...);
  };
  return with_values(row.id.str(), tag, payload, nullable(options.key), nullable(headers),
                     options.delay.count(), nullable(options.group));
}

// Most transactions of an `adds` handler start with this INSERT. It is prepared, as planning it
// takes longer than running it.
std::string SqlSession::receipt_statement(Consumer consumer, std::string_view key) {
  const auto insert = [&](std::string_view name, std::string_view event) {
    return receipt_sql(outbox_, consumer.slice, name, event);
  };
  const std::string name = fmt::format("onceward_receipt_{}", consumer.slice);
  const bool prepared =
      !outbox_.manual_ms() && prepare_first(name, [&] { return insert("$1", "$2"); });
  if (!prepared) return insert(literal(consumer.name), literal(key));
  return fmt::format("EXECUTE {} ({}, {})", name, literal(consumer.name), literal(key));
}

pqxx::result SqlSession::execute(const std::string& sql) {
  return run([&](pqxx::transaction_base& transaction) { return transaction.exec(sql); });
}

template <class... Values>
pqxx::result SqlSession::execute_with(const std::string& sql, const Values&... values) {
  return run([&](pqxx::transaction_base& transaction) {
    return exec_params(transaction, sql, values...);
  });
}

pqxx::result SqlSession::insert_many(std::span<const NewRow> rows, std::string_view ending) {
  const EventArrays fresh{rows};
  return execute_with(fmt::format(insert_events, outbox_.schema, outbox_.now(), ending),
                      fresh.ids.text(), fresh.tags.text(), fresh.payloads.text(), fresh.keys.text(),
                      fresh.headers.text(), fresh.delays.text(), fresh.groups.text());
}

bool SqlSession::has_receipts(std::string_view slice) {
  const pqxx::result found = execute(
      fmt::format("SELECT {}, EXISTS (SELECT FROM {}.outbox_slices WHERE name = '{}')",
                  outbox_.has_table(fmt::format("'{}_receipts'", slice)), outbox_.schema, slice));
  const bool exists = found[0][0].as<bool>();
  if (exists && !found[0][1].as<bool>()) refuse_foreign_receipts(slice);
  return exists;
}

}  // namespace onceward::postgres
