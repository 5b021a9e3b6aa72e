#include <random>
#include <thread>

#include "bench/chaos/crew.hpp"
#include "bench/chaos/endurance.hpp"
#include "bench/chaos/plan.hpp"
#include "bench/chaos/timer_roles.hpp"
#include "bench/workloads/workloads.hpp"

namespace onceward::bench {
namespace {

using namespace std::chrono_literals;

/// Lets the steps out in as many rounds as there are kills, and strikes while each is under way.
Figures strike_at_timers(const Run& run) {
  const Settings& settings = run.settings;
  Signals& signals = run.ledger->signals();
  Crew crew{run, timer_clients};
  std::mt19937_64 random{settings.seed};
  const auto any_worker = [&] {
    return crew.worker(static_cast<int>(random() % settings.workers));
  };
  const auto await_clients = [&] {
    for (; !crew.has_produced(); std::this_thread::sleep_for(2ms)) crew.check();
  };
  std::int64_t client_kills = 0;
  std::int64_t freezes = 0;
  std::int64_t cuts = 0;
  const std::int64_t steps = steps_per_timer * settings.events;
  const Clock::time_point began = Clock::now();
  signals.go = true;
  Progress progress{"kills", settings.kills};
  for (std::int64_t round = 0; round < settings.kills; ++round) {
    progress.show(round);
    signals.allowance = steps * (round + 1) / settings.kills;
    std::this_thread::sleep_for(std::chrono::microseconds{random() % 100'000});
    if (round % 5 == 0) {
      freezes += crew.freeze(round % 10 == 0 ? any_worker() : crew.producer(random()),
                             chaos_lease + chaos_timeout)
                     ? 1
                     : 0;
    }
    if (round % 5 == 2) cuts += run.target.cut_connections();
    if (round % 2 == 1) {
      crew.replace(crew.producer(random()));
      ++client_kills;
    }
    crew.replace(any_worker());
    await_clients();
  }
  signals.allowance = steps;
  await_clients();
  const Clock::time_point ended = await_settled(run, 0, [&] { crew.check(); });
  return {count("events", settings.events),
          per_second("events_per_s", settings.events, ended - began),
          {"peak_rss_mb", crew.stop(), 1},
          count("seed", static_cast<std::int64_t>(settings.seed)),
          count("kills", settings.kills),
          count("producer_kills", client_kills),
          count("freezes", freezes),
          count("cut_connections", cuts),
          count("rollbacks", signals.rollbacks)};
}

/// Works out from the clients' records which settings had to fire, and compares that with what did.
class TimerAudit {
 public:
  explicit TimerAudit(const Run& run)
      : run_{run}, last_(run.settings.events), must_fire_(steps_per_timer * run.settings.events) {}

  void enter(std::size_t page, std::span<const std::int64_t> numbers) {
    switch (static_cast<TimerRecord>(page)) {
      case TimerRecord::fired:
        for (const std::int64_t step : numbers) run_.ledger->note(0, step);
        fired_ += std::ssize(numbers);
        break;
      case TimerRecord::fired_early:
        early_ += std::ssize(numbers);
        break;
      case TimerRecord::set:
        set(last_.at(numbers[0]), {numbers[1], numbers[2]});
        break;
      case TimerRecord::cancelled:
        cancel(last_.at(numbers[0]));
    }
  }

  void conclude(Report& report) const {
    run_.ledger->audit(0,
                       {.subscriber = own("timers"),
                        .events = std::ssize(must_fire_),
                        .gets = [&](std::int64_t step) { return must_fire_[step]; }},
                       report.problems);
    if (early_ > 0) report.problems.push_back(std::to_string(early_) + " fired early");
    if (idle_cancels_ > 0) {
      report.problems.push_back(std::to_string(idle_cancels_) +
                                " cancels were in time for no timer");
    }
    audit_dead_letters(run_.target, report.problems);
    report.figures.insert(report.figures.end(),
                          {count("fired", fired_), count("replaced", replaced_),
                           count("set_after_firing", set_anew_), count("cancelled", cancelled_)});
  }

 private:
  struct Setting {
    std::int64_t step = 0;
    std::int64_t created_at_ms = 0;
  };

  // A row that was replaced keeps its `created_at`. With another, the last setting was gone.
  void set(std::optional<Setting>& last, Setting setting) {
    if (last && last->created_at_ms == setting.created_at_ms) {
      must_fire_[last->step] = false;
      ++replaced_;
    } else if (last) {
      ++set_anew_;
    }
    must_fire_.at(setting.step) = true;
    last = setting;
  }

  void cancel(std::optional<Setting>& last) {
    if (last) must_fire_[last->step] = false;
    ++(last ? cancelled_ : idle_cancels_);
    last.reset();
  }

  const Run& run_;
  std::vector<std::optional<Setting>> last_;  ///< By timer.
  std::vector<bool> must_fire_;               ///< By step.
  std::int64_t fired_ = 0;
  std::int64_t early_ = 0;
  std::int64_t replaced_ = 0;
  std::int64_t set_anew_ = 0;
  std::int64_t cancelled_ = 0;
  std::int64_t idle_cancels_ = 0;
};

}  // namespace

Report timer_chaos(const Settings& settings, Target& target) {
  const Run run{settings, target, Ledger::create(1, steps_per_timer * settings.events)};
  Report report{strike_at_timers(run)};
  TimerAudit audit{run};
  read_effects(target.sql(), std::bind_front(&TimerAudit::enter, &audit));
  audit.conclude(report);
  return report;
}

}  // namespace onceward::bench
