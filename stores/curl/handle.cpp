#include "stores/curl/handle.hpp"

#include <algorithm>
#include <chrono>

namespace onceward::curl {

// Only libcurl's multi interface can be woken when `stop` fires.
std::optional<CURLcode> Handle::post(const HeaderList& headers, const std::string& body,
                                     const std::stop_token& stop, Duration timeout) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point due = Clock::now() + timeout;
  prepare_post(headers, body, timeout);

  check(curl_multi_add_handle(multi_.get(), get()));
  const auto remove = [this](CURL* easy) { curl_multi_remove_handle(multi_.get(), easy); };
  const std::unique_ptr<CURL, decltype(remove)> added{get(), remove};
  const std::stop_callback wake{stop, [this] { curl_multi_wakeup(multi_.get()); }};
  while (!stop.stop_requested()) {
    int count = 0;
    check(curl_multi_perform(multi_.get(), &count));
    if (const CURLMsg* done = curl_multi_info_read(multi_.get(), &count)) return done->data.result;
    const auto left = std::chrono::ceil<Duration>(due - Clock::now());
    if (left <= Duration::zero()) break;
    // libcurl ends a wait sooner for its own timers, as does a request to stop.
    constexpr Duration longest_wait = std::chrono::seconds{1};
    const auto wait_ms = static_cast<int>(std::min(left, longest_wait).count());
    check(curl_multi_poll(multi_.get(), nullptr, 0, wait_ms, nullptr));
  }
  return std::nullopt;
}

}  // namespace onceward::curl
