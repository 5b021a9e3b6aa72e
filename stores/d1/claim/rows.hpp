#pragma once

#include <string_view>
#include <vector>

#include "runtime/store/claim.hpp"
#include "stores/d1/connection/reply.hpp"

namespace onceward::d1 {

inline constexpr std::string_view payload_column =
    "iif(typeof(payload) = 'blob', NULL, payload) AS payload";

/// What `read_row` needs besides. The group comes as hex, so that the API leaves its bytes alone.
inline constexpr std::string_view row_columns = R"(
  rowid AS row, id, origin_id, subscriber, event_tag, ordering_key, position, created_at, available_at,
  attempts, expiries, put_offs, suspect, had_before, fence < 0 AS expired, typeof(payload) = 'blob' AS is_blob,
  CAST(headers AS TEXT) AS headers, iif(group_key IS NULL, NULL, hex(group_key)) AS group_hex,
  octet_length(payload) + octet_length(event_tag)
    + coalesce(octet_length(ordering_key), 0) + coalesce(octet_length(headers), 0) AS text_bytes)";

detail::ClaimedRow read_row(Record& record);

/// RETURNING has no order. This gives the oldest first, and a key's rows together and in order.
void sort_oldest_first(std::vector<Record>& records);

}  // namespace onceward::d1
