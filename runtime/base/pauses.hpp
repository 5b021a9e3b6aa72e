#pragma once

#include <cstdint>
#include <onceward/time.hpp>
#include <optional>

/// How long Onceward waits before it repeats a step of its own. The backoff of a failed event is
/// in runtime/delivery/policy.hpp.
namespace onceward::detail {

/// From -1 to 1.
struct Jitter {
  double value = 0;

  static Jitter from(std::uint64_t random_bits);
};

/// The pause after contention has ended a transaction `tries` times. None means give up.
std::optional<Duration> contention_pause(int tries, Jitter jitter);

/// The pause after the database, or an actor, has failed `failures` times in a row.
Duration recovery_delay(int failures);
/// The same for a settle. It is shorter, as the leases are running out.
Duration settle_delay(int failures);

}  // namespace onceward::detail
