#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <onceward/error.hpp>
#include <onceward/event.hpp>
#include <onceward/time.hpp>

#include "runtime/base/iso_time.hpp"
#include "runtime/base/text/text.hpp"

namespace onceward {
namespace {

struct TimeUnit {
  std::string_view name;
  Duration length;
};

constexpr std::array<TimeUnit, 5> units{{{"d", std::chrono::days{1}},
                                         {"h", std::chrono::hours{1}},
                                         {"m", std::chrono::minutes{1}},
                                         {"s", std::chrono::seconds{1}},
                                         {"ms", Duration{1}}}};

}  // namespace

Duration parse_duration(std::string_view text) {
  std::uint64_t count = 0;
  const char* const end = text.data() + text.size();
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  for (const TimeUnit& unit : units) {
    if (error == std::errc::invalid_argument || std::string_view{rest, end} != unit.name) continue;
    if (error != std::errc{} ||
        count > static_cast<std::uint64_t>(limits::duration / unit.length)) {
      throw InvalidInput{fmt::format("the duration {} is too long; the limit is {}",
                                     detail::excerpt(text), format_duration(limits::duration))};
    }
    return static_cast<Duration::rep>(count) * unit.length;
  }
  throw InvalidInput{fmt::format(
      "{} is not a duration; write a whole number and a unit, like 250ms, 30s, 2m, 1h or 7d",
      detail::excerpt(text))};
}

std::string format_duration(Duration duration) {
  for (const TimeUnit& unit : units) {
    if (duration / unit.length != 0 && duration % unit.length == Duration::zero()) {
      return fmt::format("{}{}", duration / unit.length, unit.name);
    }
  }
  return "0s";
}

std::string format_time(Timestamp time) {
  using namespace std::chrono;
  // A plain INSERT may have stored any number.
  time = std::clamp<Timestamp>(time, detail::first_iso_second, detail::last_iso_second + 999ms);
  const sys_seconds second = floor<seconds>(time);
  return detail::write_iso_time({second, time - second}, 3);
}

}  // namespace onceward
