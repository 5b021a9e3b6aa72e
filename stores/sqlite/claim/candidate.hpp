#pragma once

#include "runtime/store/claim.hpp"
#include "stores/sqlite/connection/statements.hpp"

namespace onceward::sqlite {

struct Found {
  /// Its `attempt` is the number made so far, and its fence is not set.
  detail::ClaimedRow row;
  std::optional<std::string> subscriber;
  bool was_tried = false;  ///< It has failed, or has been leased.
};

/// The row of `outbox_events` that a query is on. Anyone may have written it.
class Candidate {
 public:
  /// What the query must select.
  static constexpr std::string_view columns =
      "rowid, available_at, claimed_until, lease_ms, fence, failed_at, suspect, event_tag, id, "
      "origin_id, subscriber, created_at, attempts, expiries, put_offs, "
      "last_error IS NOT NULL OR fence IS NOT NULL, ordering_key, headers, payload, had_before, "
      "group_key";

  explicit Candidate(const Query& query) : query_{&query} {}

  [[nodiscard]] std::int64_t rowid() const { return query_->integer(Column::rowid); }
  [[nodiscard]] Timestamp available_at() const { return time(Column::available_at); }
  [[nodiscard]] std::string_view tag() const { return query_->text(Column::event_tag); }
  /// Empty if it has none.
  [[nodiscard]] std::string_view group() const { return query_->text(Column::group_key); }
  [[nodiscard]] bool is_dead() const { return !query_->is_null(Column::failed_at); }
  [[nodiscard]] bool is_suspect() const { return query_->integer(Column::suspect) != 0; }
  /// Live or not.
  [[nodiscard]] bool has_lease() const { return !query_->is_null(Column::claimed_until); }

  /// Whether it has no live lease, and has not had its attempt under one of `skip`.
  [[nodiscard]] bool is_free(Timestamp now, detail::FenceRange skip) const;

  [[nodiscard]] Found read() const;

 private:
  struct Column {
    enum : int {
      rowid,
      available_at,
      claimed_until,
      lease_ms,
      fence,
      failed_at,
      suspect,
      event_tag,
      id,
      origin_id,
      subscriber,
      created_at,
      attempts,
      expiries,
      put_offs,
      was_tried,
      ordering_key,
      headers,
      payload,
      had_before,
      group_key,
    };
  };

  [[nodiscard]] Timestamp time(int column) const {
    return Timestamp{Duration{query_->integer(column)}};
  }

  const Query* query_;
};

}  // namespace onceward::sqlite
