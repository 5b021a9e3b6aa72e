#include "runtime/census.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "runtime/names.hpp"

namespace onceward::detail {
namespace {

void add(Counts& sum, const Counts& more) {
  sum.pending += more.pending;
  sum.running += more.running;
  sum.processed += more.processed;
  sum.failed += more.failed;
  sum.oldest_pending = std::max(sum.oldest_pending, more.oldest_pending);
}

}  // namespace

Status summarize(const Census& census) {
  Status status;
  std::map<std::string, SubscriberStatus> by_name;
  for (const Census::Subscription& subscription : census.subscriptions) {
    by_name[subscription.subscriber].paused = subscription.paused;
  }
  for (const auto& [subscriber, tag, counts] : census.groups) {
    add(status.counts, counts);
    if (subscriber) {
      add(by_name[*subscriber].counts, counts);
      continue;
    }
    std::set<std::string> targets;
    for (const Census::Subscription& subscription : census.subscriptions) {
      if (matches(subscription.tag, tag)) targets.insert(subscription.subscriber);
    }
    for (const std::string& name : targets) {
      add(by_name[name].counts,
          {.pending = counts.pending, .oldest_pending = counts.oldest_pending});
    }
  }
  for (const auto& [name, found] : by_name) {
    status.subscribers.push_back({name, found.paused, found.counts});
  }
  return status;
}

}  // namespace onceward::detail
