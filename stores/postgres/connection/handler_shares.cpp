#include "stores/postgres/connection/handler_shares.hpp"

#include <algorithm>

namespace onceward::postgres {

bool may_take_connection(std::size_t connections, std::size_t all, std::size_t own) {
  const std::size_t fifth = (connections + 2) / 5;
  return connections - all > (own == 0 ? fifth : std::max(2 * fifth, own));
}

HandlerShares::Share::Share(HandlerShares& shares, const detail::SessionOptions& session,
                            detail::SteadyTime until)
    : shares_{&shares}, subscriber_{session.subscriber}, abort_{session.abort} {
  std::unique_lock lock{shares.mutex_};
  const auto place = shares.line_.emplace(shares.line_.end(), subscriber_);
  const bool admitted = shares.env_->wait(place->called, lock, until, abort_,
                                          [&] { return shares.next_in_line() == place; });
  shares.line_.erase(place);
  if (admitted) account_ = *shares.held_.emplace(shares.account_of(subscriber_));
  shares.call_next();
  if (admitted) {
    if (session.timeout) deadline_ = shares.env_->now() + *session.timeout;
    return;
  }
  if (abort_.stop_requested()) detail::refuse_aborted();
  throw Contention{
      "handlers are holding all the PostgreSQL connections that this subscriber may use; shorten "
      "their transactions, or raise max_connections"};
}

HandlerShares::Share::~Share() {
  const std::scoped_lock lock{shares_->mutex_};
  shares_->held_.erase(shares_->held_.find(account_));
  if (abort_.stop_requested() || shares_->env_->now() >= deadline_) {
    shares_->hanging_.insert(std::move(subscriber_));
  } else {
    shares_->hanging_.erase(subscriber_);
  }
  shares_->call_next();
}

bool HandlerShares::has_waiters() {
  const std::scoped_lock lock{mutex_};
  return !line_.empty();
}

// No subscriber has the empty name.
std::string_view HandlerShares::account_of(std::string_view subscriber) const {
  return hanging_.contains(subscriber) ? std::string_view{} : subscriber;
}

std::list<HandlerShares::Waiter>::iterator HandlerShares::next_in_line() {
  return std::ranges::find_if(line_, [&](const Waiter& waiter) {
    return may_take_connection(connections_, held_.size(),
                               held_.count(account_of(waiter.subscriber)));
  });
}

void HandlerShares::call_next() {
  if (const auto next = next_in_line(); next != line_.end()) next->called.notify_one();
}

}  // namespace onceward::postgres
