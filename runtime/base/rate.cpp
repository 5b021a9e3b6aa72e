#include <spdlog/fmt/fmt.h>

#include <charconv>
#include <onceward/error.hpp>
#include <onceward/limits.hpp>

#include "runtime/base/text/text.hpp"

namespace onceward {

Rate::Rate(const char* text) : Rate{parse_rate(text)} {}

Rate parse_rate(std::string_view text) {
  const auto refusal = [&] {
    return InvalidInput{
        detail::excerpt(text) +
        R"( is not a rate; write a count and a duration, as in "5/1s" or "3000/1m")"};
  };
  std::int64_t events = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), events);
  const std::string_view rest = text.substr(end - text.data());
  if (error != std::errc{} || !rest.starts_with('/')) throw refusal();
  try {
    return {events, parse_duration(rest.substr(1))};
  } catch (const InvalidInput&) {
    throw refusal();
  }
}

std::string format_rate(const Rate& rate) {
  return fmt::format("{}/{}", rate.events, format_duration(rate.window));
}

}  // namespace onceward
