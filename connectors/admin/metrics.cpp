#include "connectors/admin/metrics.hpp"

#include <prometheus/counter.h>
#include <prometheus/family.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <onceward/wording.hpp>

#include "connectors/http/exchange.hpp"

namespace onceward::admin {
namespace {

using prometheus::Histogram;
using prometheus::Registry;

double seconds(std::chrono::duration<double> time) { return time.count(); }

// The format escapes only line feeds, quotes and backslashes, and people read it on terminals.
prometheus::Labels labels_of(std::string_view subscriber) {
  return {{"subscriber", printable(subscriber)}};
}

prometheus::Family<prometheus::Gauge>& gauges(Registry& registry, const std::string& name,
                                              const std::string& help) {
  return prometheus::BuildGauge().Name("onceward_" + name).Help(help).Register(registry);
}

prometheus::Family<prometheus::Counter>& counters(Registry& registry, const std::string& name,
                                                  const std::string& help) {
  return prometheus::BuildCounter().Name("onceward_" + name).Help(help).Register(registry);
}

prometheus::Family<Histogram>& histograms(Registry& registry, const std::string& name,
                                          const std::string& help) {
  return prometheus::BuildHistogram().Name("onceward_" + name).Help(help).Register(registry);
}

void add_flow(Registry& registry, const Backlog& backlog) {
  auto& held = gauges(registry, "held", "1 if a breaker or a Retry-After holds the subscriber.");
  auto& open = gauges(registry, "breaker_open", "1 if the subscriber's breaker is open.");
  auto& groups = gauges(registry, "held_groups", "Groups that a Retry-After holds.");
  auto& limited =
      gauges(registry, "limited",
             "1 if rows have been due for over a minute because of a limit or a group's hold.");
  auto& handlers = gauges(registry, "max_running", "The limit on handlers that is in force.");
  auto& rates = gauges(registry, "rate_limit_per_second", "The rate that is in force.");
  for (const Backlog::Subscriber& subscriber : backlog.subscribers) {
    prometheus::Labels labels = labels_of(subscriber.name);
    held.Add(labels).Set(subscriber.held_until ? 1 : 0);
    open.Add(labels).Set(subscriber.breaker_open ? 1 : 0);
    groups.Add(labels).Set(static_cast<double>(subscriber.held_groups));
    limited.Add(labels).Set(subscriber.state == SubscriberState::limited ? 1 : 0);
    for (const auto& [scope, limit] :
         {std::pair{"all", subscriber.all}, {"each_group", subscriber.each_group}}) {
      labels["scope"] = scope;
      if (limit.max_running) handlers.Add(labels).Set(*limit.max_running);
      if (!limit.rate) continue;
      rates.Add(labels).Set(static_cast<double>(limit.rate->events) / seconds(limit.rate->window));
    }
  }
}

void add_backlog(Registry& registry, const Backlog& backlog) {
  auto& pending = gauges(registry, "pending", "Rows that wait for a handler.");
  auto& running = gauges(registry, "running", "Rows under a live lease.");
  auto& retrying = gauges(registry, "retrying", "Pending rows whose last attempt failed.");
  auto& dead = gauges(registry, "dead_letters", "Rows that failed for good.");
  auto& oldest = gauges(registry, "oldest_pending_seconds",
                        "How long the oldest pending row has waited, without a deliberate delay.");
  auto& paused = gauges(registry, "paused", "1 if the subscriber is paused.");
  Backlog::Size unmatched = backlog.size;
  for (const auto& subscriber : backlog.subscribers) {
    const prometheus::Labels labels = labels_of(subscriber.name);
    const Backlog::Size& size = subscriber.size;
    pending.Add(labels).Set(static_cast<double>(size.pending));
    running.Add(labels).Set(static_cast<double>(size.running));
    retrying.Add(labels).Set(static_cast<double>(size.retrying));
    dead.Add(labels).Set(static_cast<double>(size.failed));
    oldest.Add(labels).Set(seconds(size.oldest_pending));
    paused.Add(labels).Set(subscriber.state == SubscriberState::paused ? 1 : 0);
    unmatched.retrying -= size.retrying;
    unmatched.failed -= size.failed;
  }
  retrying.Add(labels_of("")).Set(std::max(0.0, static_cast<double>(unmatched.retrying)));
  dead.Add(labels_of("")).Set(std::max(0.0, static_cast<double>(unmatched.failed)));
}

void add_brokers(Registry& registry, const std::vector<broker::Status>& statuses) {
  using State = broker::Status::State;
  auto& up =
      gauges(registry, "broker_up", "1 if a publisher or a source gets through to its broker.");
  auto& reading = gauges(registry, "source_reading", "1 if this process reads for the source.");
  auto& lag =
      gauges(registry, "source_lag_messages", "Messages that this process has yet to read.");
  auto& messages = counters(registry, "source_messages_total",
                            "Messages that this process received, by how they were stored.");
  for (const broker::Status& each : statuses) {
    const std::string name = printable(each.name);
    up.Add({{"name", name}, {"role", std::string{to_string(each.role)}}, {"broker", each.broker}})
        .Set(each.state == State::working || each.state == State::standby ? 1 : 0);
    if (each.role != broker::Status::Role::source) continue;
    reading.Add({{"source", name}}).Set(each.state == State::working ? 1 : 0);
    if (each.lag) lag.Add({{"source", name}}).Set(static_cast<double>(*each.lag));
    const auto& [stored, repeats, dead] = each.received;
    for (const auto& [outcome, count] :
         {std::pair{"stored", stored}, {"repeat", repeats}, {"dead", dead}}) {
      messages.Add({{"source", name}, {"outcome", outcome}}).Increment(static_cast<double>(count));
    }
  }
}

}  // namespace

struct Metrics::State {
  static constexpr auto outcomes = static_cast<std::size_t>(Observation::Outcome::expired) + 1;

  // Looked up once, because a family takes a lock and hashes the labels.
  struct Series {
    std::array<prometheus::Counter*, outcomes> deliveries{};
    // The events that match no subscriber have neither.
    Histogram* handler_time = nullptr;
    Histogram* lag = nullptr;
  };

  const Series& series_of(std::string_view subscriber) {
    const std::scoped_lock lock{mutex};
    if (const auto found = known.find(subscriber); found != known.end()) return found->second;
    return known[std::string{subscriber}] = make_series(subscriber);
  }

  Series make_series(std::string_view subscriber) {
    const Histogram::BucketBoundaries handler_buckets{0.0001, 0.001, 0.005, 0.025, 0.1, 0.25,
                                                      0.5,    1,     2.5,   10,    30,  120};
    const Histogram::BucketBoundaries lag_buckets{0.005, 0.025, 0.1, 0.25, 1,    2.5,
                                                  10,    30,    120, 600,  3600, 21600};
    Series series;
    prometheus::Labels labels = labels_of(subscriber);
    if (!subscriber.empty()) {
      series.handler_time = &handler_time.Add(labels, handler_buckets);
      series.lag = &lag.Add(labels, lag_buckets);
    }
    for (std::size_t at = 0; at < outcomes; ++at) {
      labels["outcome"] = to_string(static_cast<Observation::Outcome>(at));
      series.deliveries.at(at) = &deliveries.Add(labels);
    }
    return series;
  }

  prometheus::Counter& answers(std::string_view source, const char* outcome) {
    return requests.Add({{"source", printable(source)}, {"outcome", outcome}});
  }

  const std::chrono::steady_clock::time_point started_at = std::chrono::steady_clock::now();
  Registry registry;
  prometheus::Family<prometheus::Counter>& requests = counters(
      registry, "inbox_requests_total", "Requests to this process's inbox, by how they ended.");
  prometheus::Family<prometheus::Counter>& deliveries =
      counters(registry, "deliveries_total", "This process's attempts, by how they ended.");
  prometheus::Family<Histogram>& handler_time =
      histograms(registry, "handler_duration_seconds",
                 "Time in the handler, for each attempt of this process.");
  prometheus::Family<Histogram>& lag =
      histograms(registry, "delivery_lag_seconds",
                 "From an event's append until this process had processed it.");
  std::mutex mutex;
  std::map<std::string, Series, std::less<>> known;
};

Metrics::Metrics() : state_{std::make_unique<State>()} { expect(""); }

Metrics::~Metrics() = default;

void Metrics::expect(std::string_view subscriber) { state_->series_of(subscriber); }

void Metrics::observe(const Observation& observation) {
  const State::Series& series = state_->series_of(observation.subscriber);
  series.deliveries.at(static_cast<std::size_t>(observation.outcome))->Increment();
  if (observation.subscriber.empty()) return;
  if (observation.handler_time) series.handler_time->Observe(seconds(*observation.handler_time));
  if (observation.outcome == Observation::Outcome::processed) {
    series.lag->Observe(seconds(observation.lag));
  }
}

void Metrics::expect_source(std::string_view source) {
  for (const char* outcome : {"accepted", "refused", "put_off"}) state_->answers(source, outcome);
}

void Metrics::observe_answer(std::string_view source, int status) {
  const char* const failure = http::is_refusal(status) ? "refused" : "put_off";
  state_->answers(source, status / 100 == 2 ? "accepted" : failure).Increment();
}

std::string Metrics::text(const Readings& readings) const {
  // A registry of its own, so that a subscriber's gauges go when it does.
  Registry now;
  gauges(now, "healthy", "1 if /healthz answers 200.").Add({}).Set(readings.healthy ? 1 : 0);
  gauges(now, "uptime_seconds", "How long this process has been counting.")
      .Add({})
      .Set(seconds(std::chrono::steady_clock::now() - state_->started_at));
  gauges(now, "database_up", "1 if the backlog could be counted.")
      .Add({})
      .Set(readings.backlog ? 1 : 0);
  counters(now, "actor_restarts_total", "Actors of this process that crashed and were replaced.")
      .Add({})
      .Increment(static_cast<double>(readings.relay.restarts));
  counters(now, "log_records_dropped_total", "Log records that were dropped, as the log blocked.")
      .Add({})
      .Increment(static_cast<double>(readings.relay.dropped_log_records));
  auto& stuck =
      gauges(now, "handlers_stuck", "1 if so many handlers hang that this process claims no more.");
  auto& stalled =
      gauges(now, "stalled_events", "Due events that this process has room for, and does not get.");
  for (const std::scoped_lock lock{state_->mutex}; const auto& [name, series] : state_->known) {
    if (name.empty()) continue;
    stuck.Add(labels_of(name)).Set(std::ranges::count(readings.relay.stalled, name) > 0 ? 1 : 0);
    const auto events = readings.relay.stalled_events.find(name);
    const bool any = events != readings.relay.stalled_events.end();
    stalled.Add(labels_of(name)).Set(any ? static_cast<double>(events->second) : 0);
  }
  if (readings.backlog) {
    gauges(now, "backlog_age_seconds", "How long ago the backlog was counted.")
        .Add({})
        .Set(seconds(readings.backlog_age));
    add_backlog(now, *readings.backlog);
    add_flow(now, *readings.backlog);
  }
  add_brokers(now, readings.brokers);
  if (readings.timer_lag) {
    gauges(now, "timer_lag_seconds", "How long the first timer has been due, or 0 if none is.")
        .Add({})
        .Set(seconds(*readings.timer_lag));
  }
  const prometheus::TextSerializer serializer;
  return serializer.Serialize(now.Collect()) + serializer.Serialize(state_->registry.Collect());
}

}  // namespace onceward::admin
