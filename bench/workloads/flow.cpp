#include <algorithm>
#include <atomic>
#include <future>
#include <vector>

#include "bench/workers.hpp"
#include "bench/workloads/handlers.hpp"
#include "bench/workloads/workloads.hpp"

namespace onceward::bench {
namespace {

constexpr int producers = 4;
constexpr std::int64_t events_per_commit = 100;

/// Appends all of the run's events on several threads, none of which pauses.
void produce(const Run& run) {
  const std::int64_t events = run.settings.events;
  const std::int64_t each = std::min(events_per_commit, batch_events(run.settings));
  std::atomic<std::int64_t> next = 0;
  std::vector<std::future<void>> threads(producers);
  for (std::future<void>& thread : threads) {
    thread = std::async(std::launch::async, [&] {
      for (std::int64_t n = next.fetch_add(each); n < events; n = next.fetch_add(each)) {
        append_samples(run, n, std::min(n + each, events));
      }
    });
  }
  for (std::future<void>& thread : threads) thread.get();
}

}  // namespace

Report flow(const Settings& settings, Target& target) {
  const Run run{settings, target, Ledger::create(1, settings.events)};
  Progress progress{"appending and delivering", settings.events};
  target.analyze_and_checkpoint();
  const Clock::time_point began_alone = Clock::now();
  produce(run);
  const Clock::duration alone = Clock::now() - began_alone;
  target.reset();
  target.analyze_and_checkpoint();

  Workers workers{run};
  workers.start();
  const Clock::time_point began = Clock::now();
  produce(run);
  const std::int64_t backlog = settings.events - run.ledger->signals().handled;
  const Clock::time_point ended = await_settled(run, settings.events, [&] {
    workers.check();
    progress.show(run.ledger->signals().handled);
  });
  const Memory memory = workers.memory();
  workers.stop();

  return {.figures = {count("events", settings.events),
                      per_second("events_per_s", settings.events, ended - began),
                      per_second("append_per_s", settings.events, alone),
                      count("backlog", backlog),
                      {"peak_rss_mb", memory.peak_mb, 1}},
          .problems = audit_measured(run, settings.events)};
}

}  // namespace onceward::bench
