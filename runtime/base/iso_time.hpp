#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace onceward::detail {

using Attoseconds = std::chrono::duration<std::int64_t, std::atto>;

/// A time in two parts, as no one integer has both the range and the precision of all time points.
struct IsoTime {
  std::chrono::sys_seconds second{};
  Attoseconds fraction{};  ///< At least zero, and less than a second.
};

/// The years 0000 to 9999, which are all that ISO 8601 writes with four digits.
inline constexpr std::chrono::sys_seconds first_iso_second =
    std::chrono::sys_days{std::chrono::year{0} / 1 / 1};
inline constexpr std::chrono::sys_seconds last_iso_second =
    std::chrono::sys_days{std::chrono::year{10000} / 1 / 1} - std::chrono::seconds{1};

/// Reads a date, which a time and then an offset may follow. With no offset it is in UTC. Digits
/// past the attoseconds are cut.
std::optional<IsoTime> read_iso_time(std::string_view text);

/// As `2026-03-01T09:30:00.250Z`, with at most 18 `fraction_digits`.
std::string write_iso_time(IsoTime time, std::size_t fraction_digits);

}  // namespace onceward::detail
