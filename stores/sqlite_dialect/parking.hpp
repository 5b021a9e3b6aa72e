#pragma once

#include <spdlog/fmt/fmt.h>

#include <cstddef>
#include <string>
#include <string_view>

#include "stores/sqlite_dialect/rules.hpp"

/// A row whose tag its subscriber's worker does not handle is parked, so that claims need not read
/// past it. Its lane is then `*SUBSCRIBER*TAG.`, with the start of the tag in hex. So the rows that
/// a pattern matches lie in one range of lanes. A key with such a first row is parked likewise.
namespace onceward::sqlite_dialect {

/// For each subscriber.
inline constexpr std::size_t parked_per_claim = 5000;

/// That lane, as an expression. So are the arguments. No pattern has 512 bytes, even in UTF-16.
/// A `Z` keeps the events of dead letters out of the ranges of the patterns that do not match them.
inline std::string parked_lane(std::string_view subscriber, std::string_view tag) {
  return fmt::format(
      "('*' || {} || iif({}, '*Z', '*') || hex(substr(CAST({} AS BLOB), 1, 512)) || '.')",
      subscriber, tells_of_death(tag), tag);
}

/// Selects where the range starts for each of the `:patterns` of the `:subscribers`, which are
/// lists of the same length. A prefix's range starts as its lane would, without the dot.
inline std::string parked_ranges() {
  return fmt::format(R"(
    SELECT rtrim({}, iif(substr(value, -1) = '*', '.', '')) AS start FROM json_each(:patterns))",
                     parked_lane("(:subscribers ->> key)", "rtrim(value, '*')"));
}

/// Selects up to `:rows` parked rows for each of those ranges.
inline const std::string& select_parked_rows() {
  static const std::string select = fmt::format(R"(
    SELECT e.rowid FROM ({}) r CROSS JOIN outbox_events e ON e.rowid IN (
      SELECT rowid FROM outbox_events INDEXED BY outbox_events_lanes
      WHERE lane >= r.start AND lane < r.start || 'G'
        AND processed_at IS NULL AND failed_at IS NULL AND (ordering_key IS NULL OR lane = '*')
      LIMIT :rows))",
                                                parked_ranges());
  return select;
}

/// The same for keys.
inline const std::string& select_parked_keys() {
  static const std::string select = fmt::format(R"(
    SELECT k.lane, k.ordering_key FROM ({}) r CROSS JOIN outbox_keys k ON (k.lane, k.ordering_key) IN (
      SELECT lane, ordering_key FROM outbox_keys INDEXED BY outbox_keys_parked
      WHERE parked_in >= r.start AND parked_in < r.start || 'G' LIMIT :rows))",
                                                parked_ranges());
  return select;
}

/// These put what those select back where a claim looks.
inline const std::string& unpark_rows() {
  static const std::string update =
      "UPDATE outbox_events SET lane = subscriber WHERE rowid IN (" + select_parked_rows() + ")";
  return update;
}

inline const std::string& unpark_keys() {
  static const std::string update =
      "UPDATE outbox_keys SET ready_at = 0, parked_in = NULL WHERE (lane, ordering_key) IN (" +
      select_parked_keys() + ")";
  return update;
}

}  // namespace onceward::sqlite_dialect
