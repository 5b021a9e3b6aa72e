#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <vector>

#include "runtime/store/backend.hpp"
#include "stores/sqlite_dialect/executor.hpp"

/// The statements that both stores run in their own ways.
namespace onceward::sqlite_dialect {

/// `pause_reason` is the id of the row that has the error.
inline constexpr std::string_view select_subscriptions = R"(
  SELECT subscriber, tag, paused,
    iif(pause_reason IS NULL, NULL, coalesce((SELECT last_error FROM outbox_events WHERE id = pause_reason), '')),
    dropped, rebuild
  FROM outbox_subscriptions JOIN outbox_subscribers ON name = subscriber ORDER BY subscriber)";

inline constexpr std::string_view insert_event = R"(
  INSERT INTO outbox_events (id, event_tag, payload, created_at, available_at, ordering_key, group_key, headers)
  VALUES (?, ?, ?, ?, ?, ?, ?, ?))";

/// As `insert_event`, and then ?9 the name and ?10 the max delay.
inline constexpr std::string_view upsert_timer = R"(
  INSERT INTO outbox_timers (id, event_tag, payload, created_at, due_at, ordering_key, group_key, headers, name)
  VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)
  ON CONFLICT (name) DO UPDATE SET
    id = excluded.id, event_tag = excluded.event_tag, payload = excluded.payload, headers = excluded.headers,
    ordering_key = excluded.ordering_key, group_key = excluded.group_key,
    due_at = min(excluded.due_at, coalesce(created_at + ?10, excluded.due_at)))";

inline constexpr std::string_view delete_timer = "DELETE FROM outbox_timers WHERE name = ?";

/// Those of the list of ids ?1 that no row has.
inline constexpr std::string_view select_missing_rows = R"(
  SELECT value AS id FROM json_each(?1) WHERE NOT EXISTS (SELECT 1 FROM outbox_events e WHERE e.id = value))";

inline constexpr std::string_view insert_intent = R"(
  INSERT INTO outbox_intents (kind, scope, key, fingerprint, result, created_at)
  VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING)";

inline constexpr std::string_view update_intent =
    "UPDATE outbox_intents SET result = ? WHERE kind = ? AND scope = ? AND key = ?";

inline constexpr std::string_view upsert_version = R"(
  INSERT INTO outbox_versions (kind, scope, key, version) VALUES (?, ?, ?, ?)
  ON CONFLICT (kind, scope, key) DO UPDATE SET version = excluded.version)";

/// ?1 id, ?2 fence, ?3 now, ?4 action, ?5 delay, ?6 error, ?7 suspect, ?8 refund, ?9 put-offs.
/// A row that had its attempt keeps its fence, by which a drain knows not to give it another.
inline constexpr std::string_view end_lease = R"(
  UPDATE outbox_events SET
    claimed_until = NULL,
    fence = iif(?4 IN ('release', 'recover'), NULL, fence),
    attempts = max(attempts - ?8, 0),
    available_at = iif(?4 IN ('retry', 'snooze'), ?3 + ?5, available_at),
    failed_at = iif(?4 = 'dead', ?3, NULL),
    lane = coalesce(subscriber, iif(?4 = 'dead', '', lane)),
    suspect = ?7,
    expiries = CASE ?4 WHEN 'recover' THEN expiries + 1 WHEN 'release' THEN expiries ELSE 0 END,
    put_offs = ?9,
    last_error = coalesce(?6, last_error),
    failures = iif(?4 IN ('snooze', 'release'), failures, json_insert(
      CASE WHEN json_valid(failures) IS NOT 1 THEN '[]'
           WHEN json_array_length(failures) >= 20 THEN json_remove(failures, '$[0]')
           ELSE failures END,
      '$[#]', json_object('at', ?3, 'attempt', attempts, 'error', ?6)))
  WHERE id = ?1 AND fence = ?2 AND claimed_until IS NOT NULL)";

/// For `Session::bury`. ?1 id, ?2 fence, ?3 payload.
inline constexpr std::string_view lease_for_burial =
    "UPDATE outbox_events SET claimed_until = 0, fence = ?2, payload = ?3 WHERE id = ?1";

/// These go before `end_lease`, and append the notice if it is wanted.
std::vector<Sql> append_notice(const detail::RowRef& row, const detail::DeathNotice& notice,
                               Timestamp now);

/// For `Session::begin_dropping_appends` and its end.
inline constexpr std::string_view begin_dropping =
    "UPDATE outbox_settings SET last_kept_row = (SELECT max(rowid) FROM outbox_events), "
    "spares_timers = 1";
inline constexpr std::array<std::string_view, 2> end_dropping{
    R"(
  DELETE FROM outbox_events WHERE rowid > (SELECT last_kept_row FROM outbox_settings) AND subscriber IS NULL)",
    "UPDATE outbox_settings SET spares_timers = 0"};

/// For `Session::reset_subscriber`.
std::vector<Sql> reset_statements(const detail::Recipient& recipient,
                                  detail::Registry::Version version, Timestamp now);

/// Whether to run `upsert_version`.
inline bool may_advance(std::optional<Version> current, Version next,
                        detail::Session::Advance rule) {
  if (rule == detail::Session::Advance::from_any_lower) return current < next;
  return current.value_or(Version{0}) == Version{static_cast<std::int64_t>(next) - 1};
}

}  // namespace onceward::sqlite_dialect
