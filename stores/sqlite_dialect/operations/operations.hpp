#pragma once

#include <onceward/json.hpp>

#include "runtime/store/operations_backend.hpp"
#include "stores/sqlite_dialect/executor.hpp"
#include "stores/sqlite_dialect/rules.hpp"

namespace onceward::sqlite_dialect {

class SqlOperations final : public detail::OperationsBackend {
 public:
  explicit SqlOperations(Executor& executor) : executor_{&executor} {}

  Timestamp now() override { return executor_->now(); }

  // census.cpp
  detail::Census census(detail::Census::Scope scope) override;
  std::vector<detail::Census::Subscription> subscriptions() override;
  std::vector<detail::Throughput> throughput(Timestamp since, Duration step) override;
  detail::StoreFacts facts() override;

  // search.cpp
  std::vector<detail::StoredRow> rows(const detail::Selection& selection,
                                      const detail::Window& window) override;
  std::optional<detail::StoredRow> first_in_line(std::string_view subscriber,
                                                 std::string_view key) override;
  std::optional<detail::RowBody> body(const EventId& row, std::size_t payload_bytes) override;

  // history.cpp
  detail::Replayables replayables(const detail::Selection& selection,
                                  const detail::Recipient& recipient,
                                  std::optional<detail::Place> after, std::size_t rows) override;
  detail::CleanupMarks cleanup_marks(const detail::Recipient& recipient) override;
  std::int64_t copy(std::string_view subscriber, std::span<const detail::Copy> copies,
                    std::optional<Timestamp> catch_up_due,
                    detail::Registry::Version planned) override;

  // registry.cpp
  detail::Registry registry() override;
  void record(detail::Registry::Version version,
              std::span<const detail::RegistryChange> changes) override;
  void await_claims() override;
  std::int64_t move_lines(const detail::Registry::Rename& rename, std::size_t rows) override;
  std::optional<EventId> move_rows(const detail::Registry::Rename& rename,
                                   std::optional<EventId> after, std::size_t rows) override;
  void end_rename(const detail::Registry::Rename& rename) override;
  void end_catch_up(std::string_view subscriber, const std::vector<std::string>& tags,
                    detail::Registry::Version version) override;
  void forget(std::string_view subscriber) override;
  void forget_tags(std::string_view subscriber, const std::vector<std::string>& tags) override;
  std::vector<std::string> ended_tags(std::string_view subscriber) override;

  // rebuild.cpp
  void hold(std::string_view subscriber, detail::Registry::Version version) override;
  void fence_out(std::string_view subscriber) override;
  std::optional<EventId> redeliver(std::string_view subscriber, std::optional<EventId> after,
                                   std::size_t rows) override;
  void end_rebuild(std::string_view subscriber, detail::Registry::Version version) override;

  // repair.cpp
  std::int64_t change(Change change, std::span<const EventId> rows, Timestamp due) override;
  bool set_paused(std::string_view subscriber, bool paused, std::optional<EventId> by) override;
  std::int64_t drop(std::string_view subscriber, std::span<const EventId> rows) override;

  // erase.cpp
  std::vector<detail::StoredNotice> notices(std::optional<detail::Place> after,
                                            std::size_t rows) override;
  std::int64_t erase(std::span<const EventId> rows, const std::vector<std::string>& keys) override;

 private:
  /// The last of the next `rows` ids, or NULL if there are none.
  Cell last_id(const std::string& after, std::size_t rows);

  Executor* executor_;
};

/// Whether a row passes a `Selection`, but for its kind and subscriber. `selecting` binds it.
inline std::string is_selected() {
  return fmt::format(R"(
    (?2 IS NULL OR coalesce(origin_id, id) IN (SELECT value FROM json_each(?2)))
    AND (?3 IS NULL OR {}) AND (?4 IS NULL OR ordering_key = ?4)
    AND (?5 IS NULL OR created_at >= ?5) AND (?6 IS NULL OR created_at < ?6)
    AND (?8 IS NULL OR failed_at <= ?8) AND (?9 IS NULL OR group_key = ?9))",
                     tag_matches("?3"));
}

/// As a JSON array, for `json_each`.
std::string id_list(std::span<const EventId> ids);

/// A JSON array of strings, for `json_each`.
template <class Texts>
std::string json_list(const Texts& texts) {
  std::string list = "[";
  for (const auto& text : texts) list += (list.size() > 1 ? "," : "") + json::quote(text);
  return list + ']';
}

/// A statement whose parameters are ?1 now, ?2 ids, ?3 tag, ?4 key, ?5 since, ?6 until,
/// ?7 subscriber, ?8 failed by, ?9 group, and then `values`.
template <class... Values>
Sql selecting(const std::string& statement, Timestamp now, const detail::Selection& selection,
              const Values&... values) {
  const auto& only = selection.ids.only;
  const auto ids = only ? std::optional{id_list(*only)} : std::nullopt;
  return Sql(statement, now, ids, selection.tag, selection.key, selection.since, selection.until,
             selection.subscriber, selection.failed_by, selection.group, values...);
}

/// Advances the registry's version, and fails its transaction unless that was `version`.
Sql advance_registry(detail::Registry::Version version);

/// Records that the subscriber is to get the history of `tags`.
Sql begin_catch_up(std::string_view subscriber, const std::vector<std::string>& tags, Timestamp now,
                   std::optional<Timestamp> forgotten_until);

/// Statements that prepare keys for rows at earlier positions. `incoming` selects those rows' lane,
/// ordering key and position. Its parameters are `values`, of which the first is the time.
std::vector<Sql> make_room(std::string_view incoming, const Cells& values);

}  // namespace onceward::sqlite_dialect
