#include "bench/chaos/roles.hpp"

#include <algorithm>
#include <random>
#include <stdexcept>
#include <thread>

#include "bench/chaos/endurance.hpp"
#include "bench/chaos/plan.hpp"
#include "bench/workers.hpp"

namespace onceward::bench {
namespace {

using namespace std::chrono_literals;

class UnrulyHandler {
 public:
  UnrulyHandler(const Run& run, std::size_t page, int slot)
      : ledger_{run.ledger}, plan_{run.settings}, page_{page}, slot_{slot} {}

  void enter(std::span<const Event> events) const {
    Signals& signals = ledger_->signals();
    signals.busy_worker = slot_;
    if (chaos_subscribers.at(page_).form == Form::sets) signals.sets_worker = slot_;
    if (const auto n = first_with(Mischief::hangs, events)) {
      // Some wake while the row is still theirs, and some after another worker has had it.
      const Clock::time_point until =
          Clock::now() + chaos_timeout + (*n % 2 == 0 ? 50ms : chaos_lease);
      ++signals.hangs;
      raise_to(signals.hangs_end_at, until.time_since_epoch().count());
      std::this_thread::sleep_until(until);
    }
    if (chaos_subscribers.at(page_).form != Form::calls_batch) return;
    throw_if_planned(events);
    for (const Event& event : events) {
      const std::int64_t n = number_in(event.payload);
      ledger_->note(page_, n, plan_.key(page_, n));
    }
    signals.handled += std::ssize(events);
  }

  void write(std::span<const Event> events, AnyTransaction& tx, Sql& sql) const {
    std::vector<std::int64_t> numbers;
    for (const Event& event : events) {
      numbers.push_back(number_in(event.payload));
      if (chaos_subscribers.at(page_).appends_echoes) tx.append({echo_tag(), event.payload});
    }
    sql.run(Statement::log_effects, {std::to_string(page_), comma_list(numbers)});
    throw_if_planned(events);
    ledger_->signals().handled += std::ssize(events);
  }

 private:
  [[nodiscard]] std::optional<std::int64_t> first_with(Mischief mischief,
                                                       std::span<const Event> events) const {
    for (const Event& event : events) {
      const std::int64_t n = number_in(event.payload);
      if (event.attempt == 1 && plan_.mischief(page_, n) == mischief) return n;
    }
    return {};
  }

  void throw_if_planned(std::span<const Event> events) const {
    const auto n = first_with(Mischief::throws, events);
    if (!n) return;
    ++ledger_->signals().throws;
    if (*n % 2 == 0) throw RetryAfter{50ms};
    throw std::runtime_error{"this event fails its first attempt"};
  }

  std::shared_ptr<Ledger> ledger_;
  ChaosPlan plan_;
  std::size_t page_;
  int slot_;
};

class Producer {
 public:
  Producer(const Run& run, int slot)
      : run_{run},
        plan_{run.settings},
        slot_{slot},
        random_{run.settings.seed + static_cast<std::uint64_t>(slot)} {}

  /// Appends some of the events below `allowance`, and gives the number of the next.
  std::int64_t commit_some(std::int64_t allowance) {
    return commit_from_next(run_, slot_, [&](AnyTransaction& tx, Sql&, std::int64_t& next) {
      std::vector<NewEvent> events;
      for (auto left = size(); left > 0 && next < allowance; --left, next += producers) {
        events.push_back(event_like(next, next));
      }
      tx.append_all(events);
    });
  }

  /// Now and then appends events that are like those from `next` on, and rolls them back.
  void waver(std::int64_t next) {
    if (random_() % 4 != 0) return;
    try {
      run_.target.transact([&](AnyTransaction& tx, Sql&) {
        for (std::int64_t n = next; n < next + 8; ++n) tx.append(event_like(n, forbidden));
        throw RollBack{};
      });
    } catch (const RollBack&) {
      ++run_.ledger->signals().rollbacks;
    }
  }

 private:
  std::int64_t size() {
    const std::int64_t most = std::clamp<std::int64_t>(run_.settings.events / 100, 1, 400);
    return std::uniform_int_distribution<std::int64_t>{
        1, std::min(most, batch_events(run_.settings))}(random_);
  }

  [[nodiscard]] NewEvent event_like(std::int64_t n, std::int64_t number) const {
    NewEvent event = make_sample(run_.settings, number);
    event.tag = tag_of(plan_.reach(n));
    if (const auto key = plan_.key(0, n)) event.options.key = std::to_string(*key);
    return event;
  }

  const Run& run_;
  ChaosPlan plan_;
  int slot_;
  std::mt19937_64 random_;
};

std::unique_ptr<Subscribers> subscribers_of(Release release, const Run& run, int slot) {
  std::unique_ptr<Subscribers> subscribers = run.target.subscribers(chaos_options(run.settings));
  for (std::size_t page = 0; page < chaos_subscribers.size(); ++page) {
    const ChaosSubscriber& subscriber = chaos_subscribers.at(page);
    if (release < subscriber.since) continue;
    std::string name = own(subscriber.name);
    SubscriberOptions options{.max_batch = 250, .shared_commit = subscriber.shared_commit};
    if (subscriber.since != Release::first) options.start = Start::beginning;
    if (release == Release::with_new_name && !subscriber.new_name.empty()) {
      options.formerly = std::exchange(name, own(subscriber.new_name));
    }
    const UnrulyHandler handler{run, page, slot};
    subscribers->raw({.name = name,
                      .tags = tags_of(subscriber),
                      .form = subscriber.form,
                      .options = options,
                      .enter = std::bind_front(&UnrulyHandler::enter, handler),
                      .write = std::bind_front(&UnrulyHandler::write, handler)});
  }
  return subscribers;
}

}  // namespace

void work_in_chaos(const Run& run, int slot) {
  persist([&] { run.target.store(); });
  Signals& signals = run.ledger->signals();
  const Release release = signals.release;
  try {
    serve(*subscribers_of(release, run, slot), signals);
  } catch (const InvalidInput&) {
    // A worker that was slow to start is refused the name that a later one has taken away.
    if (signals.release == release) throw;
    work_in_chaos(run, slot);
  }
}

void produce_in_chaos(const Run& run, int slot) {
  Producer producer{run, slot};
  produce(run, slot, run.settings.events, [&](std::int64_t next, std::int64_t allowance) {
    producer.waver(next);
    return producer.commit_some(allowance);
  });
}

}  // namespace onceward::bench
