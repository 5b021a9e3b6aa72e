#include "connectors/broker/background.hpp"

#include <algorithm>
#include <condition_variable>

#include "connectors/http/threads.hpp"
#include "runtime/base/pauses.hpp"

namespace onceward::broker {

Background::Background(std::string_view purpose, const std::function<void(std::stop_token)>& body) {
  auto ended = std::make_shared<std::promise<void>>();
  ended_ = ended->get_future();
  const auto run = [body, ended, stop = stop_.get_token()](int /*thread*/) {
    body(stop);
    ended->set_value();
  };
  thread_ = std::move(http::start_threads(1, purpose, run).front());
}

Background::~Background() {
  request_stop();
  // To end a `Pending` can drop the last copy of a publisher, on one of that publisher's threads.
  const bool joins = thread_.get_id() != std::this_thread::get_id() &&
                     ended_.wait_until(leave_at_) == std::future_status::ready;
  joins ? thread_.join() : thread_.detach();
}

void Background::request_stop() {
  std::call_once(stop_requested_, [this] { leave_at_ = Clock::now() + std::chrono::seconds{3}; });
  stop_.request_stop();
}

void rest(const std::stop_token& stop, Duration time) {
  std::mutex mutex;
  std::unique_lock lock{mutex};
  std::condition_variable_any{}.wait_for(lock, stop, time, [] { return false; });
}

Duration pause_after(int failures) {
  return std::min<Duration>(detail::recovery_delay(failures), std::chrono::seconds{2});
}

}  // namespace onceward::broker
