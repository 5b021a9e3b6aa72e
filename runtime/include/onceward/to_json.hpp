#pragma once

#include <cstdint>
#include <onceward/doctor.hpp>
#include <onceward/operations.hpp>
#include <onceward/rebuild.hpp>
#include <string>
#include <vector>

/// What `--json` prints, and the dashboard reads.
namespace onceward {

/// Each of these gives one line of JSON. Times are epoch milliseconds, and durations end in `_ms`.
/// Bytes that are not UTF-8 become U+FFFD.
std::string to_json(const Status& status);
std::string to_json(const Backlog& backlog);
std::string to_json(const Activity& activity);
std::string to_json(const Row& row);
std::string to_json(const Page& page);
std::string to_json(const std::vector<Cause>& causes);
std::string to_json(const Replayed& replayed);
std::string to_json(const Timer& timer);
std::string to_json(const TimerPage& page);
std::string to_json(const Erased& erased);
std::string to_json(const Rebuilt& rebuilt);
std::string to_json(const Diagnosis& diagnosis);
std::string to_json(const Explanation& explanation);
std::string to_json(const LimitsInForce& limits);

enum class PayloadAs : std::uint8_t {
  json,  ///< A value, with its numbers as written. A string if the payload is not JSON.
  text,  ///< A string, for a reader whose parser would round numbers.
};

std::string to_json(const History& history, PayloadAs payload = PayloadAs::json);

}  // namespace onceward
