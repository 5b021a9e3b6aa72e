#pragma once

#include <string_view>

namespace onceward::d1::claim_sql {

/// Selects the free rows of a `{lane}` that are due, have no key and are `{wanted}`, oldest first.
/// They are suspects or are not, as `:suspect` says. Follow it with a LIMIT.
///
/// D1 takes no turns, so this merges the rows that lie with no group with those of all groups. Both
/// indexes give their rows in order, and so each is read only as far as the LIMIT needs.
inline constexpr std::string_view select_due = R"(
  SELECT rowid AS row, available_at, event_tag, subscriber, {bytes} AS bytes
  FROM outbox_events INDEXED BY outbox_events_lanes
  WHERE lane = {lane} AND suspect = :suspect AND {turn} = '' AND available_at <= :now
    AND processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*') AND {is_free} AND {wanted}
  UNION ALL
  SELECT rowid, available_at, event_tag, subscriber, {bytes}
  FROM outbox_events INDEXED BY outbox_events_grouped
  WHERE NOT :suspect AND lane = {lane} AND available_at <= :now AND group_key IS NOT NULL AND ordering_key IS NULL
    AND suspect = 0 AND processed_at IS NULL AND failed_at IS NULL AND {is_free} AND {wanted}
  ORDER BY available_at, row)";

}  // namespace onceward::d1::claim_sql
