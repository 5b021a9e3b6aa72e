#pragma once

#include "runtime/store/operations_backend.hpp"
#include "stores/postgres/outbox.hpp"

namespace onceward::postgres {

/// Uses the application's share of the pool, so that it never holds up a claim or a settle.
class PostgresOperations final : public detail::OperationsBackend {
 public:
  PostgresOperations(Pool& pool, const Outbox& outbox) : pool_{&pool}, outbox_{&outbox} {}

  // census.cpp
  Timestamp now() override;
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
  /// Runs `sql` as one transaction. JIT compilation would take longer than it saves.
  pqxx::result execute(const std::string& sql) {
    return PooledConnection{*pool_, Pool::Use::application}.execute("SET LOCAL jit = off; " + sql);
  }

  /// The same, under the router's lock, so that no keyed row is routed and the registry cannot
  /// change. That holds up all new keyed rows, so it soon gives up on a row that someone has
  /// locked. Old rows may become new, so the router then starts from the oldest.
  pqxx::result execute_as_router(const std::string& sql) {
    return execute(
        "UPDATE " + outbox_->schema +
        ".outbox_router SET start_seq = NULL, next_seq = NULL; SET LOCAL lock_timeout = '250ms'; " +
        sql);
  }

  detail::RetentionSettings retention() {
    PooledConnection pooled{*pool_, Pool::Use::application};
    return read_retention(pooled, *outbox_);
  }

  Pool* pool_;
  const Outbox* outbox_;
};

/// Whether a row is pending or running, in a form that the three indexes of such rows can answer.
inline constexpr std::string_view is_open = R"((
  (processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*'))
  OR (ordering_key IS NOT NULL AND lane = '' AND processed_at IS NULL AND failed_at IS NULL)
  OR (position IS NOT NULL AND processed_at IS NULL AND failed_at IS NULL)))";

/// An expression for whether a row is under a live lease.
std::string is_leased(const Outbox& outbox, Timestamp now);

/// An expression for whether a row passes the selection, ignoring `rows` and `subscriber`.
std::string is_selected(const Outbox& outbox, const detail::Selection& selection);

/// An expression for the last error of the row whose id `text` starts with. That is one too.
std::string error_of_row(const Outbox& outbox, std::string_view text);

/// A statement that advances the registry's version, and fails unless that was `version`.
std::string advance_registry(const Outbox& outbox, detail::Registry::Version version);

/// A statement that records that the subscriber is to get the history of `tags`.
std::string begin_catch_up(const Outbox& outbox, std::string_view subscriber,
                           const std::vector<std::string>& tags,
                           std::optional<Timestamp> forgotten_until);

/// Expressions of the types `uuid[]` and `text[]`.
std::string id_array(std::span<const EventId> ids);
std::string text_array(const std::vector<std::string>& texts);

std::string text_or_null(const std::optional<std::string>& text);
std::string time_or_null(std::optional<Timestamp> time);

inline std::int64_t changed(const pqxx::result& result) {
  return static_cast<std::int64_t>(result.affected_rows());
}

inline std::int64_t milliseconds(Timestamp time) { return time.time_since_epoch().count(); }

inline std::optional<Timestamp> time_of(const Field& field) {
  if (field.is_null()) return std::nullopt;
  return Timestamp{Duration{integer_of(field)}};
}

inline std::optional<std::string> optional_text_of(const Field& field) {
  if (field.is_null()) return std::nullopt;
  return std::string{text_of(field)};
}

inline EventId id_of(const Field& field) { return EventId::parse(text_of(field)).value(); }

}  // namespace onceward::postgres
