#include <algorithm>
#include <array>
#include <onceward/operations.hpp>
#include <onceward/words.hpp>

#include "runtime/base/iso_time.hpp"
#include "runtime/base/text/text.hpp"

namespace onceward {
namespace {

using namespace std::chrono;

constexpr std::array<std::string_view, 4> row_states{"pending", "running", "processed", "failed"};

}  // namespace

std::string_view to_string(RowState state) {
  return row_states.at(static_cast<std::size_t>(state));
}

std::string_view to_string(SubscriberState state) {
  constexpr std::array names{"paused", "held", "limited", "stalled", "failing", "working", "idle"};
  return names.at(static_cast<std::size_t>(state));
}

RowState parse_row_state(std::string_view text) {
  const auto* const found = std::ranges::find(row_states, text);
  if (found != row_states.end()) return static_cast<RowState>(found - row_states.begin());
  throw InvalidInput{detail::excerpt(text) +
                     " is not a state; use pending, running, processed or failed"};
}

EventId parse_event_id(std::string_view text) {
  if (const auto id = EventId::parse(text)) return *id;
  throw InvalidInput{detail::excerpt(text) + " is not an event's id; give a whole UUID"};
}

Moment parse_moment(std::string_view text) {
  if (const auto time = detail::read_iso_time(text)) {
    return Timestamp{time->second} + floor<Duration>(time->fraction);
  }
  try {
    return parse_duration(text);
  } catch (const InvalidInput&) {
    throw InvalidInput{detail::excerpt(text) +
                       " is not a time; write how long ago, like 30m or 7d, or an ISO 8601 time, "
                       "like 2026-03-01T09:30:00Z"};
  }
}

std::string format_age(Duration age) {
  constexpr std::array<Duration, 4> units{days{1}, hours{1}, minutes{1}, seconds{1}};
  for (std::size_t at = 0; at < units.size(); ++at) {
    if (age < units.at(at)) continue;
    const Duration rest = age % units.at(at);
    const Duration minor = at + 1 < units.size() ? rest - rest % units.at(at + 1) : Duration{};
    return format_duration(age - rest) + (minor > Duration{} ? " " + format_duration(minor) : "");
  }
  return format_duration(age);
}

}  // namespace onceward
