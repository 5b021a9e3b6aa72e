#include <spdlog/fmt/fmt.h>

#include <array>

#include "runtime/event/names.hpp"
#include "stores/sqlite_dialect/operations/operations.hpp"
#include "stores/sqlite_dialect/rules.hpp"
#include "stores/sqlite_dialect/statements.hpp"

namespace onceward::sqlite_dialect {
namespace {

using namespace detail;

constexpr std::string_view release_leased = R"(
  UPDATE outbox_events SET claimed_until = NULL, fence = NULL, attempts = max(attempts - 1, 0), lane = subscriber
  WHERE subscriber = ? AND claimed_until IS NOT NULL AND processed_at IS NULL AND failed_at IS NULL)";

// A repeat is an unfinished row, such as a replay's copy, of an event that the subscriber has had
// through another row. No index leads to an event's rows, so one scan finds the repeats of all.
constexpr std::string_view select_repeats = R"(
  SELECT id FROM outbox_events
  WHERE subscriber = ?1 AND processed_at IS NULL AND had_before IS NOT 1
    AND coalesce(origin_id, id) IN (
      SELECT coalesce(origin_id, id) FROM outbox_events
      WHERE subscriber = ?1 AND (processed_at IS NOT NULL OR had_before)))";

// ?1 subscriber, ?2 a list of ids.
constexpr std::string_view set_had_before = R"(
  UPDATE outbox_events SET had_before = 1
  WHERE id IN (SELECT value FROM json_each(?2))
    AND EXISTS (SELECT 1 FROM outbox_subscribers WHERE name = ?1 AND rebuild = 2))";

// ?1 subscriber, ?2 to ?3 the ids, ?4 now. A keyed row goes back to the position that it first had,
// and a trigger wakes its key.
constexpr std::string_view make_pending_again = R"(
  UPDATE outbox_events
  SET had_before = iif(processed_at IS NULL, had_before, 1), processed_at = NULL, failed_at = NULL,
      claimed_until = NULL, fence = NULL, attempts = 0, expiries = 0, put_offs = 0, suspect = 0,
      last_error = NULL, failures = NULL, position = iif(position IS NULL, NULL, coalesce(first_position, position)),
      lane = iif(ordering_key IS NOT NULL AND position IS NULL, '', ?1),
      available_at = coalesce((SELECT min(due_at) FROM outbox_catch_ups c WHERE c.subscriber = ?1), ?4)
  WHERE id > ?2 AND id <= ?3 AND subscriber = ?1
    AND (processed_at IS NOT NULL OR failed_at IS NOT NULL OR position < 0)
    AND EXISTS (SELECT 1 FROM outbox_subscriptions s WHERE s.subscriber = ?1 AND {})
    AND EXISTS (SELECT 1 FROM outbox_subscribers WHERE name = ?1 AND rebuild = 2))";

constexpr std::string_view end_catch_up_of_reset = R"(
  DELETE FROM outbox_catch_ups
  WHERE subscriber IN (SELECT name FROM outbox_subscribers WHERE name = ? AND rebuild = 2))";

void mark_repeats(Executor& executor, std::string_view subscriber, std::size_t rows) {
  const auto repeats = executor.select(1, Sql{select_repeats, subscriber});
  for (std::size_t at = 0; at < repeats.size();) {
    std::vector<std::string> ids;
    for (; at < repeats.size() && ids.size() < rows; ++at) ids.push_back(repeats[at][0].text());
    executor.write(std::array{Sql{set_had_before, subscriber, json_list(ids)}},
                   Executor::Loss::harmless);
  }
}

}  // namespace

void SqlOperations::hold(std::string_view subscriber, Registry::Version version) {
  const std::array steps{
      advance_registry(version),
      Sql{"UPDATE outbox_subscribers SET rebuild = max(rebuild, 1) WHERE name = ?", subscriber}};
  executor_->write(steps, Executor::Loss::harmless);
}

// A claim, and a batch of a cleanup, hold the one write lock from start to end.
void SqlOperations::fence_out(std::string_view subscriber) {
  executor_->write(std::array{Sql{release_leased, subscriber}}, Executor::Loss::harmless);
}

std::vector<Sql> reset_statements(const Recipient& recipient, Registry::Version version,
                                  Timestamp now) {
  const std::string& first_name = recipient.first_name;
  return {advance_registry(version),
          Sql{fmt::format("DELETE FROM {}_receipts WHERE consumer = ?", slice_of(first_name)),
              first_name},
          Sql{"DELETE FROM outbox_versions WHERE kind = 'sequence' AND scope = ?", first_name},
          Sql{"UPDATE outbox_subscribers SET rebuild = 2 WHERE name = ?", recipient.name},
          begin_catch_up(recipient.name, recipient.tags, now, std::nullopt)};
}

std::optional<EventId> SqlOperations::redeliver(std::string_view subscriber,
                                                std::optional<EventId> after, std::size_t rows) {
  if (!after) mark_repeats(*executor_, subscriber, rows);
  const std::string from = after ? after->str() : "";
  const Cell last = last_id(from, rows);
  if (last.is_null()) return std::nullopt;
  const std::string sql = fmt::format(make_pending_again, tag_matches("s.tag"));
  executor_->write(std::array{Sql{sql, subscriber, from, last.text(), now()}},
                   Executor::Loss::harmless);
  return last.id();
}

void SqlOperations::end_rebuild(std::string_view subscriber, Registry::Version version) {
  const std::array steps{
      advance_registry(version), Sql{end_catch_up_of_reset, subscriber},
      Sql{"UPDATE outbox_subscribers SET rebuild = 0 WHERE name = ?", subscriber}};
  executor_->write(steps, Executor::Loss::harmful);
}

}  // namespace onceward::sqlite_dialect
