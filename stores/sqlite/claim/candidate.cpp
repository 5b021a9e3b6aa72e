#include "stores/sqlite/claim/candidate.hpp"

#include <algorithm>
#include <onceward/options.hpp>

#include "runtime/event/event_format.hpp"

namespace onceward::sqlite {

bool Candidate::is_free(Timestamp now, detail::FenceRange skip) const {
  if (!query_->is_null(Column::fence) &&
      skip.contains(detail::Fence{query_->integer(Column::fence)})) {
    return false;
  }
  if (!has_lease()) return true;
  const Duration length =
      query_->is_null(Column::lease_ms)
          ? std::chrono::minutes{2}
          : std::min(Duration{query_->integer(Column::lease_ms)}, limits::duration);
  const Timestamp until = time(Column::claimed_until);
  return until <= now || until > now + 2 * length;
}

Found Candidate::read() const {
  const Query& query = *query_;
  const auto count = [&](int column) {
    return static_cast<int>(std::clamp<std::int64_t>(query.integer(column), 0, unlimited));
  };
  detail::ClaimedRow row;
  // Reading a column as text changes the type that it reports.
  if (query.type(Column::payload) == SQLITE_BLOB)
    row.defect = "the payload is a BLOB; insert it as text";
  row.ref.id = EventId::parse(query.text(Column::id)).value_or(EventId{});
  row.ref.hint = query.integer(Column::rowid);
  row.event.id = EventId::parse(query.text(Column::origin_id)).value_or(row.ref.id);
  row.event.tag = tag();
  row.event.key = query.optional_text(Column::ordering_key);
  row.event.group = query.optional_text(Column::group_key);
  row.event.created_at = time(Column::created_at);
  row.event.attempt = count(Column::attempts);
  row.expired = has_lease() && !query.is_null(Column::subscriber);
  row.suspect = is_suspect();
  row.had_before = query.integer(Column::had_before) != 0;
  row.expiries = count(Column::expiries);
  row.put_offs = count(Column::put_offs);

  const std::string_view payload = query.text(Column::payload);
  const std::string_view headers = query.text(Column::headers);
  if (!row.defect) row.defect = detail::size_defect(payload.size(), headers.size());
  if (!row.defect) {
    row.event.payload = payload;
    row.headers_json = headers;
  }
  return {std::move(row), query.optional_text(Column::subscriber),
          query.integer(Column::was_tried) != 0};
}

}  // namespace onceward::sqlite
