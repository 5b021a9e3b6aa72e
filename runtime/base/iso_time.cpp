#include "runtime/base/iso_time.hpp"

#include <date/date.h>
#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <regex>
#include <sstream>

namespace onceward::detail {
namespace {

constexpr std::size_t attosecond_digits = 18;

/// Removes the fraction of a second from `text`, if it has one where the seconds end.
Attoseconds take_fraction(std::string& text) {
  constexpr std::size_t point = std::string_view{"2026-03-01T09:30:00"}.size();
  if (text.find_first_of(".,") != point || text[point - 3] != ':' || text[point - 6] != ':')
    return {};
  const std::size_t end = std::min(text.find_first_not_of("0123456789", point + 1), text.size());
  std::string digits = text.substr(point + 1, end - point - 1);
  if (digits.empty()) return {};
  text.erase(point, end - point);
  digits.resize(attosecond_digits, '0');
  return Attoseconds{std::stoll(digits)};
}

}  // namespace

std::optional<IsoTime> read_iso_time(std::string_view text) {
  // The library takes fields of any width, so the shape is checked first. Its groups are the time,
  // the seconds and the offset.
  static const std::regex shape{
      R"(\d{4}-\d\d-\d\d(?:[T ](\d\d:\d\d)(:\d\d)?(?:Z|([+-](?:[01]\d|2[0-3])(?::?[0-5]\d)?))?)?)",
      std::regex::icase};
  std::string rest{text};
  // The library would round the fraction, and a long one would overflow the matcher's stack.
  IsoTime time{.fraction = take_fraction(rest)};
  std::smatch parts;
  if (!std::regex_match(rest, parts, shape)) return std::nullopt;
  std::string offset = parts[3].matched ? parts.str(3) : "+00";
  std::erase(offset, ':');
  std::istringstream whole{rest.substr(0, 10) + ' ' + (parts[1].matched ? parts.str(1) : "00:00") +
                           (parts[2].matched ? parts.str(2) : ":00") + offset};
  return date::from_stream(whole, "%F %T%z", time.second) ? std::optional{time} : std::nullopt;
}

std::string write_iso_time(IsoTime time, std::size_t fraction_digits) {
  using namespace std::chrono;
  const sys_days midnight = floor<days>(time.second);
  const year_month_day date{midnight};
  const hh_mm_ss clock{time.second - midnight};
  std::string fraction = fmt::format(".{:0{}}", time.fraction.count(), attosecond_digits);
  fraction.resize(fraction_digits == 0 ? 0 : 1 + fraction_digits);
  return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}{}Z", int{date.year()},
                     unsigned{date.month()}, unsigned{date.day()}, clock.hours().count(),
                     clock.minutes().count(), clock.seconds().count(), fraction);
}

}  // namespace onceward::detail
