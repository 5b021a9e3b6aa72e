#include "runtime/store/census.hpp"

#include <algorithm>
#include <set>

#include "runtime/event/names.hpp"

namespace onceward::detail {
namespace {

void keep_earlier(std::optional<Timestamp>& time, std::optional<Timestamp> other) {
  if (other && (!time || *other < *time)) time = other;
}

Counts counts_of(const Census::Tally& tally, Timestamp now) {
  return {tally.pending, tally.running, tally.processed, tally.failed,
          age(tally.waiting_since, now)};
}

}  // namespace

void Census::Tally::add(const Tally& more) {
  if (more.retrying > retrying) error = more.error;
  pending += more.pending;
  retrying += more.retrying;
  running += more.running;
  processed += more.processed;
  failed += more.failed;
  keep_earlier(waiting_since, more.waiting_since);
  keep_earlier(due_since, more.due_since);
  keep_earlier(retrying_since, more.retrying_since);
  keep_earlier(failed_since, more.failed_since);
}

std::map<std::string, SubscriberCensus> by_subscriber(const Census& census) {
  std::map<std::string, SubscriberCensus> subscribers;
  for (const Census::Subscription& each : census.subscriptions) {
    subscribers[each.subscriber].paused = each.paused;
    subscribers[each.subscriber].subscriptions.push_back(each.tag);
  }
  const auto give = [&](const std::string& name, const std::string& tag,
                        const Census::Tally& tally) {
    subscribers[name].all.add(tally);
    subscribers[name].by_tag[tag].add(tally);
  };
  for (const auto& [subscriber, tag, tally] : census.groups) {
    if (subscriber) {
      give(*subscriber, tag, tally);
      continue;
    }
    std::set<std::string> targets;
    for (const Census::Subscription& subscription : census.subscriptions) {
      if (matches(subscription.tag, tag)) targets.insert(subscription.subscriber);
    }
    for (const std::string& name : targets) {
      give(name, tag,
           {.pending = tally.pending,
            .waiting_since = tally.waiting_since,
            .due_since = tally.due_since});
    }
  }
  return subscribers;
}

Duration age(std::optional<Timestamp> since, Timestamp now) {
  return since && *since < now ? now - std::max(*since, Timestamp{}) : Duration::zero();
}

Status summarize(const Census& census) {
  Census::Tally all;
  for (const Census::Group& group : census.groups) all.add(group.tally);
  Status status{counts_of(all, census.at)};
  for (const auto& [name, own] : by_subscriber(census)) {
    status.subscribers.push_back({name, own.paused, counts_of(own.all, census.at)});
  }
  return status;
}

}  // namespace onceward::detail
