#include <unistd.h>

#include "bench/brokers/broker.hpp"
#include "bench/process.hpp"
#include "bench/workloads/handlers.hpp"
#include "bench/workloads/workloads.hpp"

namespace onceward::bench {
namespace {

/// Times a new relay that delivers all that was appended.
Clock::duration publish_appended(const Run& run, const broker::Publisher& publisher,
                                 std::int64_t events) {
  std::atomic<std::int64_t>& handled = run.ledger->signals().handled;
  handled = 0;
  const std::unique_ptr<Subscribers> subscribers = run.target.subscribers({});
  subscribers->calls_async(subscriber_names(run.settings.workload)[0], broker::subscriber_options(),
                           [publisher, ledger = run.ledger](AnyPending pending) {
                             publisher.start(std::move(pending));
                             ++ledger->signals().handled;
                           });
  Progress progress{"publishing", events};
  const Clock::time_point began = Clock::now();
  subscribers->relay().start();
  const Clock::time_point ended = await_settled(run, events, [&] { progress.show(handled); });
  subscribers->relay().stop();
  return ended - began;
}

std::vector<Message> sample_messages(const Settings& settings, std::int64_t count) {
  std::vector<Message> messages;
  messages.reserve(count);
  for (std::int64_t n = 0; n < count; ++n) {
    messages.push_back(
        {EventId::generate().str(), EventId::generate().str(), make_sample(settings, n).payload});
  }
  return messages;
}

}  // namespace

Report publish(const Settings& settings, Target& target) {
  const std::int64_t events = settings.events;
  const Run run{settings, target, Ledger::create(1, events)};
  const std::unique_ptr<Broker> server = broker_for(settings);
  Problems problems;

  // As in the baseline, a first message opens the way before the clock starts.
  std::int64_t before = server->stored();
  const broker::Publisher publisher = server->publisher();
  append_samples(run, events, events + 1);
  publish_appended(run, publisher, 1);
  preload(run);
  const Clock::duration elapsed = publish_appended(run, publisher, events);
  const Memory memory = memory_of(getpid());
  audit_count("the broker", server->stored() - before, events + 1, problems);
  audit_dead_letters(target, problems);

  server->clear();
  before = server->stored();
  const Clock::duration baseline = server->publish_by_hand(sample_messages(settings, events + 1));
  audit_count("the baseline", server->stored() - before, events + 1, problems);
  server->clear();

  return {.figures = {count("events", events),
                      per_second("events_per_s", events, elapsed),
                      per_second("baseline_per_s", events, baseline),
                      {"peak_rss_mb", memory.peak_mb, 1}},
          .problems = std::move(problems)};
}

}  // namespace onceward::bench
