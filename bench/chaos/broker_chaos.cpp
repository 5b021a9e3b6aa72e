#include <algorithm>
#include <random>
#include <thread>

#include "bench/brokers/broker.hpp"
#include "bench/chaos/endurance.hpp"
#include "bench/chaos/side.hpp"
#include "bench/folder.hpp"
#include "bench/workloads/workloads.hpp"

namespace onceward::bench {
namespace {

using namespace std::chrono_literals;

enum class Blow : std::uint8_t {
  kill_publisher,
  kill_consumer,
  freeze_publisher,
  freeze_consumer,
  broker_fault
};

std::vector<Blow> blows_for(std::int64_t kills, std::mt19937_64& random) {
  std::vector<Blow> blows;
  for (std::int64_t kill = 0; kill < kills; ++kill) {
    blows.push_back(kill % 2 == 0 ? Blow::kill_publisher : Blow::kill_consumer);
    if (kill % 5 == 0) blows.push_back(Blow::broker_fault);
    if (kill % 20 == 3) blows.push_back(Blow::freeze_consumer);
    if (kill % 20 == 7) blows.push_back(Blow::freeze_publisher);
  }
  std::ranges::shuffle(blows, random);
  return blows;
}

/// The start of a worker's file, up to the lines of its one subscriber.
std::string file_with(const std::string& subscriber) {
  return "[relay]\n" + toml_line("retry_delay", "100ms") + toml_line("max_retry_delay", "1s") +
         toml_line("poll_interval", "200ms") + "[[subscriber]]\n" +
         toml_line("name", own(subscriber)) + toml_line("tags", own("*"));
}

std::string publishers_file(const Broker& server) {
  return file_with("publisher") + toml_line("timeout", "3s") + toml_line("lease", "1s") +
         server.subscriber_lines();
}

std::string consumers_file(const Broker& server, const std::string& db) {
  const std::string payload = is_postgres(db) ? ":payload::json" : ":payload";
  return file_with("effects") + toml_line("timeout", "1s") + toml_line("lease", "2s") +
         toml_line("type", "sql") +
         "sql = \"INSERT INTO onceward_bench_effects (page, numbers) VALUES (0, " + payload +
         " ->> 'n')\"\n[[source]]\n" + toml_line("name", own_slice) + server.source_lines();
}

bool has_dead_letters(Target& target) {
  Problems problems;
  audit_dead_letters(target, problems);
  return !problems.empty();
}

/// Lets the events out in as many rounds as there are blows, and strikes while each is under way.
class Passage {
 public:
  /// `from` and `to` are the two databases, and have the same ledger.
  Passage(const Run& from, const Run& to, Broker& server)
      : from_{from},
        to_{to},
        server_{server},
        consumers_{to.settings, consumers_file(server, to.settings.db)},
        publishers_{from.settings, publishers_file(server)},
        random_{from.settings.seed} {}

  Figures direct() {
    const Settings& settings = from_.settings;
    const std::vector<Blow> blows = blows_for(settings.kills, random_);
    const Clock::time_point began = Clock::now();
    Progress progress{"passing", settings.events};
    for (std::int64_t round = 0; round < std::ssize(blows) && !blocked_; ++round) {
      play(blows[round], settings.events * (round + 1) / std::ssize(blows));
      progress.show(appended_);
    }
    append_up_to(settings.events);
    await_effects(settings.events);
    const Clock::time_point ended = Clock::now();
    // A repeat that is still on its way gets its chance to double an effect.
    await([] { return false; }, 20ms, 0ms);
    publishers_.stop();
    consumers_.stop();

    const auto dealt = [&](const char* name, Blow blow) {
      return count(name, std::ranges::count(blows, blow));
    };
    const auto retried = [](const char* name, const Run& run) {
      return count(
          name, run.target.sql().number("SELECT count(*) FROM outbox_events WHERE attempts > 1"));
    };
    std::int64_t stored = 0;
    persist([&] { stored = server_.stored(); });
    return {count("events", settings.events),
            per_second("events_per_s", settings.events, ended - began),
            {"peak_rss_mb", std::max(publishers_.peak_mb(), consumers_.peak_mb()), 1},
            count("seed", static_cast<std::int64_t>(settings.seed)),
            count("effects", effects()),
            dealt("publisher_kills", Blow::kill_publisher),
            dealt("consumer_kills", Blow::kill_consumer),
            dealt("publisher_freezes", Blow::freeze_publisher),
            dealt("consumer_freezes", Blow::freeze_consumer),
            dealt("broker_faults", Blow::broker_fault),
            count("blows_amid_work", blows_amid_work_),
            retried("publisher_retries", from_),
            retried("consumer_retries", to_),
            count("repeats_in_broker", stored - settings.events),
            count("repeats_dropped", consumers_.dropped_repeats())};
  }

 private:
  /// Only the side that is struck must have finished the rows that it had.
  void play(Blow blow, std::int64_t end) {
    const bool at_consumers = blow == Blow::kill_consumer || blow == Blow::freeze_consumer;
    const std::int64_t share = std::min(end - appended_, 2 * batch_events(from_.settings));
    append_up_to(end - share);
    await([&] { return !unsettled(at_consumers ? to_.target : from_.target); }, 20ms, 1s);
    publishers_.watch();
    consumers_.watch();
    append_up_to(end);
    if (at_consumers) {
      const std::int64_t mark = last_effect() + below(share / 4);
      await([&] { return last_effect() > mark; }, 2ms, 1s);
    } else {
      std::this_thread::sleep_for(Duration{5 + below(25)});
    }
    if (at_consumers ? effects() < appended_ : unsettled(from_.target)) ++blows_amid_work_;
    strike(blow);
  }

  void strike(Blow blow) {
    // It outlasts a lease, and a session of Kafka's group.
    constexpr Duration freeze = 4500ms;
    switch (blow) {
      case Blow::kill_publisher:
        return publishers_.kill();
      case Blow::kill_consumer:
        return consumers_.kill();
      case Blow::freeze_publisher:
        return publishers_.freeze(freeze);
      case Blow::freeze_consumer:
        // Only after 15 s does another worker take over from the reader of a NATS stream.
        return consumers_.freeze(consumer_freezes_++ % 5 == 0 ? 18s : freeze);
      case Blow::broker_fault:
        // The long outage outlasts a publisher's timeout.
        const std::uint64_t turn = faults_++;
        return server_.disturb(turn, turn % 5 == 3 ? 4s : Duration{below(500)});
    }
  }

  /// It stays only a few megabytes ahead, as the mock of Kafka keeps 5 MiB of each partition.
  void append_up_to(std::int64_t end) {
    const std::int64_t batch = batch_events(from_.settings);
    while (appended_ < end && !blocked_) {
      await_effects(appended_ - 10 * batch);
      const std::int64_t next = std::min(appended_ + batch, end);
      append_samples(from_, appended_, next);
      appended_ = next;
    }
  }

  void await_effects(std::int64_t due) {
    await([&] { return effects() >= due; }, 30ms, 1s);
  }

  /// Waits until `done`, or until no more effects can come. It looks into that whenever there has
  /// been none for `patience`.
  void await(const std::function<bool()>& done, Duration pause, Duration patience) {
    std::int64_t seen = -1;
    Clock::time_point seen_at;
    Clock::time_point look_at;
    while (!blocked_ && !done()) {
      publishers_.check();
      consumers_.check();
      if (const std::int64_t last = last_effect(); std::exchange(seen, last) != last) {
        seen_at = Clock::now();
        look_at = seen_at + patience;
      }
      if (Clock::now() >= look_at) {
        if (at_rest()) return;
        blocked_ = has_dead_letters(from_.target) || has_dead_letters(to_.target);
        look_at = Clock::now() + std::max<Duration>(patience, 100ms);
      }
      if (Clock::now() - seen_at > 2min) throw std::runtime_error{stall()};
      std::this_thread::sleep_for(pause);
    }
  }

  /// It asks in the order of an event's way, so none can slip past.
  bool at_rest() {
    if (unsettled(from_.target)) return false;
    bool is_read = false;
    persist([&] { is_read = server_.is_read(); });
    return is_read && !unsettled(to_.target);
  }

  std::string stall() {
    const char* const stage = unsettled(from_.target) ? "publishers"
                              : unsettled(to_.target) ? "effects"
                                                      : "sources";
    return "the " + std::string{stage} + " have stood still for 2m, at " +
           std::to_string(effects()) + " of " + std::to_string(appended_) +
           " effects; the workers' logs end so:" + publishers_.logs() + consumers_.logs();
  }

  std::int64_t effects() {
    return to_.target.sql().number("SELECT count(*) FROM onceward_bench_effects");
  }

  /// Cheaper than their count, and never below it.
  std::int64_t last_effect() {
    return to_.target.sql().number("SELECT coalesce(max(seq), 0) FROM onceward_bench_effects");
  }

  std::int64_t below(std::int64_t bound) {
    return std::uniform_int_distribution<std::int64_t>{
        0, std::max<std::int64_t>(bound - 1, 0)}(random_);
  }

  const Run& from_;
  const Run& to_;
  Broker& server_;
  Side consumers_;
  Side publishers_;
  std::mt19937_64 random_;
  std::int64_t appended_ = 0;
  bool blocked_ = false;  ///< By a dead letter, which holds back its key for good.
  std::uint64_t faults_ = 0;
  std::int64_t consumer_freezes_ = 0;
  std::int64_t blows_amid_work_ = 0;
};

}  // namespace

Report broker_chaos(const Settings& settings, Target& target) {
  const std::unique_ptr<Broker> server = broker_for(settings);
  const Folder folder;
  Settings beyond = settings;
  beyond.db = settings.to_db.value_or(folder.path() + "/to.db");
  const std::unique_ptr<Target> second = target_for(beyond);
  take_over(*second);
  const Run from{settings, target, Ledger::create(1, settings.events)};
  const Run to{beyond, *second, from.ledger};

  Report report{Passage{from, to, *server}.direct()};
  read_effects(second->sql(), [&](std::size_t page, std::span<const std::int64_t> numbers) {
    for (const std::int64_t n : numbers) to.ledger->note(page, n, skewed_key(n));
  });
  to.ledger->audit(0, {.subscriber = own("effects"), .events = settings.events}, report.problems);
  audit_dead_letters(target, report.problems);
  audit_dead_letters(*second, report.problems);
  return report;
}

}  // namespace onceward::bench
