#pragma once

#include <spdlog/fmt/fmt.h>

#include <string>
#include <string_view>

/// The conditions on a row of `outbox_events` that many statements test. PostgreSQL has functions
/// for them, but D1 cannot be given any. Each argument is an SQL expression.
namespace onceward::sqlite_dialect {

/// Whether the row is under a live lease. One that ends over twice its length from now was taken by
/// a clock that has since been set back.
inline std::string is_leased(std::string_view now) {
  return fmt::format(
      "coalesce(claimed_until > {0} AND claimed_until <= {0} + 2 * coalesce(lease_ms, 120000), 0)",
      now);
}

/// The group that the row lies with in the index `outbox_events_lanes`, spelled as it is there.
inline constexpr std::string_view turn_of_row =
    "iif(group_key IS NULL OR suspect OR lane GLOB '[*]*', '', group_key)";

/// As `tells_of_death` in names.hpp.
inline std::string tells_of_death(std::string_view tag) {
  return fmt::format("(substr({} || ':', 1, 21) = 'onceward.dead_letter:')", tag);
}

/// Whether `tag` matches `pattern`, as in names.hpp.
inline std::string tag_matches(std::string_view pattern, std::string_view tag = "event_tag") {
  return fmt::format(R"(({0} = {1} OR (substr({0}, -1) = '*'
    AND substr({1}, 1, length({0}) - 1) = substr({0}, 1, length({0}) - 1) AND (NOT {2} OR {3}))))",
                     pattern, tag, tells_of_death(tag), tells_of_death(pattern));
}

/// Whether cleanup may delete the row once it is old enough.
inline std::string is_disposable() {
  return fmt::format(R"(failed_at IS NULL
    AND NOT EXISTS (SELECT 1 FROM outbox_settings s, json_each(s.keep) kept WHERE {})
    AND NOT EXISTS (SELECT 1 FROM outbox_subscribers WHERE name = subscriber AND rebuild > 0))",
                     tag_matches("kept.value"));
}

}  // namespace onceward::sqlite_dialect
