#include "runtime/delivery/execution/flight.hpp"

#include <onceward/pending.hpp>
#include <utility>

namespace onceward {
namespace detail {

Flight::Flight(SharedEnv env, Duration timeout)
    : env_{std::move(env)}, timeout_{timeout}, began_{env_->now()} {}

void Flight::end(Ending ending) { finish(std::move(ending), true); }

void Flight::drop() {
  finish({{Outcome::Kind::failed,
           "the handler dropped its Pending; end it with done, fail or commit on every path"}},
         false);
}

// What is too late is destroyed outside the lock, as an effect owns the user's values.
void Flight::finish(Ending ending, bool is_answer) {
  std::unique_lock lock{mutex_};
  if (std::exchange(let_go_, true)) return;
  if (overdue_) *overdue_ -= weight_;
  if (!open_) return;
  const SteadyTime now = env_->now();
  const bool in_time = now <= deadline();
  answered_ = is_answer && in_time;
  ending_ =
      in_time ? std::move(ending) : Ending{timed_out(timeout_, HandlerKind::calls_async, 1, {})};
  ending_->outcome.handler_time = now - began_;
  const std::function<void()> ended = std::exchange(ended_, nullptr);
  lock.unlock();
  if (ended) ended();
}

bool Flight::was_answered() const {
  const std::scoped_lock lock{mutex_};
  return answered_;
}

void Flight::watch(std::function<void()> ended) {
  std::unique_lock lock{mutex_};
  if (!ending_) {
    ended_ = std::move(ended);
    return;
  }
  lock.unlock();
  ended();
}

std::optional<Flight::Ending> Flight::close(
    const std::shared_ptr<std::atomic<std::size_t>>& overdue, std::size_t weight) {
  const std::scoped_lock lock{mutex_};
  if (std::exchange(open_, false) && !let_go_ && overdue) {
    overdue_ = overdue;
    *overdue_ += weight_ = weight;
  }
  ended_ = nullptr;
  return std::exchange(ending_, std::nullopt);
}

void Flight::stop() {
  close();
  stop_.request_stop();
}

}  // namespace detail

AnyPending::AnyPending(const Delivery& delivery, std::shared_ptr<detail::Flight> flight,
                       std::shared_ptr<const void> kept)
    : Delivery{delivery}, flight_{std::move(flight)}, kept_{std::move(kept)} {}

// The event is shared, and not moved. The arguments of a call are evaluated in any order, so one of
// them may read `other` after another has moved it.
AnyPending::AnyPending(AnyPending&& other) noexcept
    : AnyPending{other, std::move(other.flight_), other.kept_} {}

AnyPending& AnyPending::operator=(AnyPending&& other) noexcept {
  if (this == &other) return *this;
  if (flight_) flight_->drop();
  Delivery::operator=(other);
  flight_ = std::move(other.flight_);
  kept_ = other.kept_;
  return *this;
}

AnyPending::~AnyPending() {
  if (flight_) flight_->drop();
}

void AnyPending::done() const { flight().end({}); }

void AnyPending::fail(const std::exception_ptr& error) const {
  detail::Flight& own = flight();
  try {
    if (!error) throw Error{"the handler failed its Pending, and gave no error"};
    std::rethrow_exception(error);
  } catch (...) {
    own.end({detail::outcome_of_exception()});
  }
}

void AnyPending::end_with(detail::Work effect) const {
  flight().end({.effect = std::move(effect)});
}

detail::Flight& AnyPending::flight() const {
  if (!flight_) throw InvalidInput{"the Pending was moved; end the one that it was moved to"};
  return *flight_;
}

}  // namespace onceward
