#include "runtime/base/pauses.hpp"

#include <algorithm>
#include <cmath>

namespace onceward::detail {

Jitter Jitter::from(std::uint64_t random_bits) {
  return {std::ldexp(static_cast<double>(random_bits), -63) - 1};
}

std::optional<Duration> contention_pause(int tries, Jitter jitter) {
  constexpr int most_tries = 6;
  if (tries >= most_tries) return std::nullopt;
  return Duration{std::llround(std::ldexp(2 + jitter.value, tries))};
}

Duration recovery_delay(int failures) {
  using namespace std::chrono_literals;
  return std::min<Duration>(50ms * (1 << std::clamp(failures - 1, 0, 10)), 30s);
}

Duration settle_delay(int failures) {
  return std::min<Duration>(recovery_delay(failures), std::chrono::seconds{1});
}

}  // namespace onceward::detail
