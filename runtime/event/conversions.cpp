#include <spdlog/fmt/fmt.h>

#include <onceward/conversions.hpp>

#include "runtime/base/iso_time.hpp"
#include "runtime/event/decoding/payload.hpp"

namespace onceward::detail {
namespace {

std::string spell_path(const MemberPath& path) {
  if (path.parent == nullptr) return "";
  const std::string outer = spell_path(*path.parent);
  return path.name ? fmt::format("{}.{}", outer, *path.name)
                   : fmt::format("{}[{}]", outer, path.index);
}

/// The quotient, rounded down, and the remainder, which is never negative.
std::pair<std::int64_t, std::int64_t> divide_down(std::int64_t number, std::int64_t divisor) {
  const std::int64_t remainder = number % divisor;
  if (remainder < 0) return {number / divisor - 1, remainder + divisor};
  return {number / divisor, remainder};
}

Attoseconds tick_of_fraction(const TickScale& scale) {
  return Attoseconds{std::atto::den / scale.ticks_per_second};
}

/// `steps` are seconds, or ticks if those are longer.
void require_iso_year(std::int64_t steps, const TickScale& scale, const MemberPath& path) {
  if (steps < first_iso_second.time_since_epoch().count() / scale.seconds_per_tick ||
      steps > last_iso_second.time_since_epoch().count() / scale.seconds_per_tick) {
    path.refuse("is a time outside the years 0000 to 9999; for no time, use a std::optional");
  }
}

}  // namespace

void MemberPath::refuse(std::string_view complaint) const {
  throw Misfit{fmt::format("{} {}", describe_member(spell_path(*this)), complaint)};
}

std::string write_ticks(std::int64_t ticks, const TickScale& scale, const MemberPath& path) {
  const auto [steps, rest] = divide_down(ticks, scale.ticks_per_second);
  require_iso_year(steps, scale, path);
  std::size_t digits = 0;
  for (std::int64_t power = 1; power % scale.ticks_per_second != 0; power *= 10) ++digits;
  const std::chrono::sys_seconds second{std::chrono::seconds{steps * scale.seconds_per_tick}};
  return write_iso_time({second, rest * tick_of_fraction(scale)}, digits);
}

std::int64_t read_ticks(std::string_view text, const TickScale& scale, const MemberPath& path) {
  const std::optional<IsoTime> time = read_iso_time(text);
  if (!time) path.refuse("is not a valid time; write ISO 8601, like 2026-03-01T09:30:00Z");
  const std::int64_t steps =
      divide_down(time->second.time_since_epoch().count(), scale.seconds_per_tick).first;
  require_iso_year(steps, scale, path);
  const std::int64_t rest = time->fraction / tick_of_fraction(scale);
  if (std::pair{steps, rest} < divide_down(scale.least, scale.ticks_per_second) ||
      std::pair{steps, rest} > divide_down(scale.most, scale.ticks_per_second)) {
    path.refuse(
        "is a time beyond the range of its type; give it a coarser precision, or mend the "
        "producer");
  }
  // Near the least value the product alone would overflow, though the sum does not.
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(steps) * scale.ticks_per_second +
                                   rest);
}

}  // namespace onceward::detail
