#pragma once

#include <chrono>
#include <cstdint>
#include <exception>
#include <functional>
#include <stop_token>
#include <variant>

#include "stores/curl/easy.hpp"

namespace onceward::webhook {

class Destination;

using SteadyClock = std::chrono::steady_clock;

/// Each post gets a higher one than those before it.
enum class PostId : std::uint64_t {};

struct Answer {
  long status = 0;
  std::string start{};  ///< Of the body.
  std::optional<Duration> retry_after{};
};

/// The endpoint's answer, or why there is none.
using Result = std::variant<Answer, std::exception_ptr>;

/// A request that is ready to be sent.
struct Post {
  std::shared_ptr<Destination> destination;
  curl::HeaderList headers;
  std::string body;
  /// Aborts it.
  std::stop_token stop;
  /// When `stop` will fire. The waits for a place, for DNS and for a connection end before that, so
  /// that the error can say which it was.
  SteadyClock::time_point deadline;
  /// Runs once, on the loop's thread. It must not block, nor own the `Loop`.
  std::function<void(const Result&)> then;

  /// A deadline that has passed may be on a test's clock, so it counts as none.
  [[nodiscard]] Duration time_left() const {
    const SteadyClock::time_point now = SteadyClock::now();
    return deadline > now ? std::chrono::ceil<Duration>(deadline - now) : Duration::max();
  }
};

}  // namespace onceward::webhook
