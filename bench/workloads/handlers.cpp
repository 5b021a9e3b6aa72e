#include "bench/workloads/handlers.hpp"

#include <algorithm>
#include <thread>

namespace onceward::bench {
namespace {

using namespace std::chrono_literals;

/// What every measured handler does: waits if told to, and notes its events.
class Receiver {
 public:
  Receiver(const Run& run, std::size_t page)
      : ledger_{run.ledger},
        page_{page},
        wait_{run.settings.handler_wait},
        workload_{run.settings.workload} {}

  void operator()(std::span<const Sample> samples) const {
    if (wait_ > 0ms) std::this_thread::sleep_for(wait_);
    const bool keyed = has_keys(workload_);
    for (const Sample& sample : samples) {
      ledger_->note(page_, sample.n, keyed ? std::optional{sample.org_id} : std::nullopt);
    }
    ledger_->signals().handled += std::ssize(samples);
  }

  void operator()(const Sample& sample, const Delivery& delivery) const {
    Signals& signals = ledger_->signals();
    if (workload_ == Workload::latency || workload_ == Workload::insert_latency ||
        workload_ == Workload::timer_latency) {
      signals.handler_started_at = Clock::now().time_since_epoch().count();
    } else if (workload_ == Workload::steady) {
      const auto lag = std::chrono::system_clock::now() - delivery.event().created_at;
      raise_to(signals.worst_lag_ms, lag / 1ms);
    }
    (*this)({&sample, 1});
  }

 private:
  std::shared_ptr<Ledger> ledger_;
  std::size_t page_;
  Duration wait_;
  Workload workload_;
};

bool counts(Workload workload) {
  return workload == Workload::effect || workload == Workload::effect_shared ||
         workload == Workload::effect_batch;
}

SubscriberOptions options_of(Workload workload) {
  if (workload == Workload::effect_shared) return {.shared_commit = true};
  if (workload != Workload::limited) return {};
  return {.max_running = 10'000,
          .rate = "10000000/1s",
          .group_max_running = 10'000,
          .group_rate = "10000000/1s"};
}

}  // namespace

std::vector<std::string> subscriber_names(Workload workload) {
  if (workload == Workload::fanout) return {own("first"), own("second"), own("third")};
  if (workload != Workload::mixed) return {own("first")};
  std::vector<std::string> names;
  while (names.size() < mixed_subscribers) names.push_back(mixed_name(names.size()));
  return names;
}

std::unique_ptr<Subscribers> measured_subscribers(const Run& run) {
  const Workload workload = run.settings.workload;
  RelayOptions options;
  if (workload == Workload::steady) {
    options.cleanup_interval = std::max<Duration>(run.settings.retention / 6, 100ms);
  }
  std::unique_ptr<Subscribers> subscribers = run.target.subscribers(options);
  std::size_t page = 0;
  for (const std::string& name : subscriber_names(workload)) {
    const Receiver receive{run, page++};
    if (workload == Workload::effect || workload == Workload::effect_shared) {
      subscribers->adds(name, options_of(workload), [receive](const Sample& sample, Sql& sql) {
        sql.run(Statement::count_one, {std::to_string(sample.org_id)});
        receive({&sample, 1});
      });
    } else if (workload == Workload::effect_batch) {
      subscribers->adds_batch(name, [receive](std::span<const Sample> samples, Sql& sql) {
        std::vector<std::int64_t> org_ids(samples.size());
        std::ranges::transform(samples, org_ids.begin(), &Sample::org_id);
        sql.run(Statement::count_many, {comma_list(org_ids)});
        receive(samples);
      });
    } else if (workload == Workload::mixed) {
      subscribers->calls(name, name, [receive](const Sample& sample) { receive({&sample, 1}); });
    } else {
      subscribers->calls(name, options_of(workload), receive);
    }
  }
  return subscribers;
}

void audit_counters(Sql& sql, std::int64_t events, Problems& problems) {
  std::int64_t lost = 0;
  std::int64_t doubled = 0;
  for (const auto& row : sql.query("SELECT org_id, total FROM onceward_bench_counters")) {
    const std::int64_t due = (events + organisations - 1 - std::stoll(row[0])) / organisations;
    const std::int64_t excess = std::stoll(row[1]) - due;
    (excess < 0 ? lost : doubled) += std::abs(excess);
  }
  if (lost > 0) problems.push_back("the counters show " + std::to_string(lost) + " lost");
  if (doubled > 0) problems.push_back("the counters show " + std::to_string(doubled) + " doubled");
}

Problems audit_measured(const Run& run, std::int64_t events) {
  // A handler in a transaction may run again after a rollback. Its counters say what committed.
  const bool counted = counts(run.settings.workload);
  Problems problems;
  std::size_t page = 0;
  for (const std::string& name : subscriber_names(run.settings.workload)) {
    Expectation expected{.subscriber = name, .events = events, .may_repeat = counted};
    if (run.settings.workload == Workload::mixed) {
      expected.gets = [&](std::int64_t n) { return mixed_subscriber_of(run.settings, n) == page; };
    }
    run.ledger->audit(page, expected, problems);
    ++page;
  }
  if (counted) audit_counters(run.target.sql(), events, problems);
  audit_dead_letters(run.target, problems);
  return problems;
}

}  // namespace onceward::bench
