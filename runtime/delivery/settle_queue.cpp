#include "runtime/delivery/settle_queue.hpp"

#include <algorithm>
#include <cassert>
#include <iterator>
#include <map>
#include <utility>

#include "runtime/base/pauses.hpp"

namespace onceward::detail {
namespace {

std::vector<Ticket> tickets_of(const std::vector<Ticketed>& settlements) {
  std::vector<Ticket> tickets;
  tickets.reserve(settlements.size());
  for (const Ticketed& each : settlements) tickets.push_back(each.ticket);
  return tickets;
}

}  // namespace

void SettleQueue::add(std::vector<Ticketed> settlements) {
  if (std::exchange(last_group_is_untried_, true)) {
    std::ranges::move(settlements, std::back_inserter(groups_.back()));
  } else {
    groups_.push_back(std::move(settlements));
  }
}

SteadyTime SettleQueue::next_try() const {
  if (!groups_.empty()) return paused_until_;
  return refused_.empty() ? SteadyTime::max() : std::max(paused_until_, retry_at_);
}

std::span<const Ticketed> SettleQueue::take(SteadyTime now) {
  assert(trying_.empty());
  if (now < paused_until_) return {};
  retrying_ = !refused_.empty() && now >= retry_at_;
  if (retrying_) trying_ = {refused_.front().front()};
  for (; trying_.empty() && !groups_.empty(); groups_.pop_front()) {
    trying_ = std::move(groups_.front());
    set_aside_blocked(trying_);
  }
  if (groups_.empty()) last_group_is_untried_ = false;
  return trying_;
}

std::vector<Ticket> SettleQueue::stored() {
  failures_ = 0;
  if (retrying_) {
    // Whatever kept this one back may have kept the others too.
    failed_retries_ = 0;
    Group others = take_refused();
    others.erase(others.begin());
    if (!others.empty()) groups_.push_front(std::move(others));
  }
  if (refused_.empty() && groups_.size() == (last_group_is_untried_ ? 1 : 0)) troubled_ = false;
  return tickets_of(std::exchange(trying_, {}));
}

void SettleQueue::put_back() {
  troubled_ = true;
  Group group = std::exchange(trying_, {});
  if (!retrying_) groups_.push_front(std::move(group));
}

std::optional<Ticketed> SettleQueue::refused(SteadyTime now) {
  // Finding one row among thousands fails less often than this. Beyond it, all may be refused.
  constexpr int hasty_failures = 16;
  troubled_ = true;
  if (++failures_ > hasty_failures) paused_until_ = now + recovery_delay(1);
  Group group = std::exchange(trying_, {});
  if (group.size() > 1) {
    const auto first = std::make_move_iterator(group.begin());
    const auto middle = first + std::ssize(group) / 2;
    groups_.emplace_front(middle, first + std::ssize(group));
    groups_.emplace_front(first, middle);
    return std::nullopt;
  }
  Ticketed single = group.front();
  if (retrying_) ++failed_retries_;
  if (retrying_ || refused_.empty()) retry_at_ = now + settle_delay(failed_retries_ + 1);
  if (retrying_) {
    refused_.splice(refused_.end(), refused_, refused_.begin());
  } else {
    refused_.push_back(std::move(group));
  }
  return single;
}

std::vector<Ticket> SettleQueue::give_up() { return tickets_of(take_refused()); }

void SettleQueue::set_aside_blocked(Group& group) {
  std::map<std::size_t, Group*> blocked;
  for (Group& each : refused_) {
    if (const auto key = each.front().key) blocked[*key] = &each;
  }
  if (blocked.empty()) return;
  for (Ticketed& each : std::exchange(group, {})) {
    const auto ahead = each.key ? blocked.find(*each.key) : blocked.end();
    (ahead == blocked.end() ? group : *ahead->second).push_back(std::move(each));
  }
}

SettleQueue::Group SettleQueue::take_refused() {
  Group all;
  for (Group& each : std::exchange(refused_, {})) std::ranges::move(each, std::back_inserter(all));
  return all;
}

}  // namespace onceward::detail
