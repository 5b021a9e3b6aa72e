#include "printer.hpp"

#include <onceward/error.hpp>
#include <utility>

#include "event_json.hpp"
#include "output.hpp"

namespace onceward::cli {

Printer::Printer(Shutdown shutdown) : shutdown_{std::move(shutdown)} {}

void Printer::deliver(const Event& event, const std::stop_token& stop) {
  if (write_in_turn(event_to_json_line(event), stop)) return;
  if (stop.stop_requested()) throw Error{"stdout was not read before the deadline"};
  shutdown_.request();
  throw Snooze{Duration{}};
}

void Printer::check() const {
  const std::scoped_lock lock{mutex_};
  if (failure_) std::rethrow_exception(failure_);
}

// A handler that is told to stop gives up while it waits, but never in the middle of its line.
bool Printer::write_in_turn(std::string_view line, const std::stop_token& stop) {
  std::unique_lock lock{mutex_};
  if (!turn_ended_.wait(lock, stop, [this] { return !writing_; }) || failure_) return false;
  writing_ = true;
  lock.unlock();

  const bool wanted = wait_for_output(stop);
  std::exception_ptr failure;
  try {
    if (wanted) print(line);
  } catch (const OutputFailed&) {
    failure = std::current_exception();
  }

  lock.lock();
  writing_ = false;
  failure_ = failure;
  turn_ended_.notify_all();
  return wanted && !failure;
}

}  // namespace onceward::cli
