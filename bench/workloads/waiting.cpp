#include <unistd.h>

#include <algorithm>
#include <deque>
#include <filesystem>
#include <mutex>

#include "bench/process.hpp"
#include "bench/workloads/handlers.hpp"
#include "bench/workloads/workloads.hpp"

namespace onceward::bench {
namespace {

/// Stands for a service that answers each call after the same time. Thread-safe.
class SlowService {
 public:
  explicit SlowService(const Run& run) : ledger_{run.ledger}, wait_{run.settings.handler_wait} {}

  void call(const Sample& sample, AnyPending pending) {
    const std::scoped_lock lock{mutex_};
    calls_.push_back({Clock::now() + wait_, sample.n, std::move(pending)});
    most_calls_ = std::max<std::int64_t>(most_calls_, std::ssize(calls_));
  }

  void answer_due_calls() {
    const std::scoped_lock lock{mutex_};
    for (; !calls_.empty() && calls_.front().due <= Clock::now(); calls_.pop_front()) {
      ledger_->note(0, calls_.front().n);
      ++ledger_->signals().handled;
      calls_.front().pending.done();
    }
  }

  [[nodiscard]] std::int64_t most_calls() {
    const std::scoped_lock lock{mutex_};
    return most_calls_;
  }

 private:
  struct Unanswered {
    Clock::time_point due;
    std::int64_t n;
    AnyPending pending;
  };

  std::shared_ptr<Ledger> ledger_;
  Duration wait_;
  std::mutex mutex_;
  std::deque<Unanswered> calls_;
  std::int64_t most_calls_ = 0;
};

std::int64_t own_threads() {
  return std::distance(std::filesystem::directory_iterator{"/proc/self/task"}, {});
}

}  // namespace

Report waiting(const Settings& settings, Target& target) {
  const Run run{settings, target, Ledger::create(1, settings.events)};
  preload(run);
  SlowService service{run};
  const std::unique_ptr<Subscribers> subscribers = target.subscribers({.concurrency = 10'000});
  subscribers->calls_async(subscriber_names(settings.workload)[0],
                           std::bind_front(&SlowService::call, &service));

  Progress progress{"delivering", settings.events};
  std::int64_t most_threads = 0;
  const Clock::time_point began = Clock::now();
  subscribers->relay().start();
  const Clock::time_point ended = await_settled(run, settings.events, [&] {
    service.answer_due_calls();
    most_threads = std::max(most_threads, own_threads());
    progress.show(run.ledger->signals().handled);
  });
  subscribers->relay().stop();

  return {.figures = {count("events", settings.events),
                      per_second("events_per_s", settings.events, ended - began),
                      {"seconds", std::chrono::duration<double>{ended - began}.count(), 2},
                      count("most_calls", service.most_calls()),
                      count("most_threads", most_threads),
                      {"peak_rss_mb", memory_of(getpid()).peak_mb, 1}},
          .problems = audit_measured(run, settings.events)};
}

}  // namespace onceward::bench
