#include <algorithm>
#include <random>
#include <thread>

#include "bench/chaos/crew.hpp"
#include "bench/chaos/endurance.hpp"
#include "bench/chaos/plan.hpp"
#include "bench/workloads/workloads.hpp"

namespace onceward::bench {
namespace {

using namespace std::chrono_literals;

/// Lets the events out in as many rounds as there are kills, and strikes while each is handled.
class Director {
 public:
  explicit Director(const Run& run)
      : run_{run},
        signals_{run.ledger->signals()},
        plan_{run.settings},
        crew_{run, producers},
        random_{run.settings.seed} {
    signals_.go = true;
  }

  Figures direct() {
    const Settings& settings = run_.settings;
    const Clock::time_point began = Clock::now();
    {
      Progress progress{"kills", settings.kills};
      for (std::int64_t round = 0; round < settings.kills; ++round) {
        progress.show(round);
        play(round, settings.events * (round + 1) / settings.kills);
      }
    }
    allow(settings.events);
    if (upgrade(Release::with_new_name)) crew_.replace(victim());
    await_upgrade();
    Progress progress{"delivering", deliveries_};
    await_producers();
    const Clock::time_point ended = await_settled(run_, 0, [&] {
      crew_.check();
      progress.show(signals_.handled);
    });
    // A handler that still hangs gets its chance to write.
    std::this_thread::sleep_until(
        Clock::time_point{Clock::duration{signals_.hangs_end_at} + 100ms});
    const double peak_mb = crew_.stop();
    return {count("events", settings.events),
            per_second("events_per_s", settings.events, ended - began),
            {"peak_rss_mb", peak_mb, 1},
            count("seed", static_cast<std::int64_t>(settings.seed)),
            count("deliveries", deliveries_),
            count("kills", settings.kills),
            count("producer_kills", producer_kills_),
            count("freezes", freezes_),
            count("cut_connections", cuts_),
            count("expired_leases", expiries_),
            count("rollbacks", signals_.rollbacks),
            count("throws", signals_.throws),
            count("hangs", signals_.hangs)};
  }

 private:
  void play(std::int64_t round, std::int64_t allowance) {
    // Without this the kills would be over while most events still waited.
    const std::int64_t backlog = std::max<std::int64_t>(deliveries_ / (round + 1) * 4, 2000);
    await(deliveries_ - backlog);

    const std::int64_t handled = signals_.handled;
    const std::int64_t fresh = allow(allowance);
    if (round % 5 == 1) strike_producer(round);
    await(handled + 1 + below(fresh / 2));

    if (round < 40 ? round % 2 == 1 : round % 10 == 5) take_leases_unnoticed();
    if (round % 5 == 2) cuts_ += run_.target.cut_connections();
    if (round % 20 == 0 && run_.settings.workers > 1) freeze_past_lease(victim());
    std::this_thread::sleep_for(std::chrono::microseconds{below(2000)});
    const std::int64_t kills = run_.settings.kills;
    if (round >= kills / 4)
      upgrade(round >= kills / 2 ? Release::with_new_name : Release::with_latecomer);
    crew_.replace(victim());
  }

  /// Says whether the release is a new one.
  bool upgrade(Release release) {
    if (signals_.release.exchange(release) == release) return false;
    deliveries_ = deliveries_of(0, signals_.allowance);
    return true;
  }

  /// Waits until the last release is recorded, and no rows are left to copy or to move.
  void await_upgrade() {
    while (run_.target.sql().number("SELECT count(*) FROM outbox_renames WHERE NOT moving AND NOT "
                                    "EXISTS (SELECT 1 FROM outbox_catch_ups)") == 0) {
      crew_.check();
      std::this_thread::sleep_for(10ms);
    }
  }

  void freeze_past_lease(std::size_t place) {
    if (crew_.freeze(place, chaos_lease + chaos_timeout)) ++freezes_;
  }

  /// A worker that wakes past its lease knows it, and never tests the fence. This one wakes in time
  /// by its own clock, and runs rows that others have had meanwhile.
  void take_leases_unnoticed() {
    signals_.sets_worker = -1;
    const Clock::time_point give_up_at = Clock::now() + chaos_timeout;
    while (signals_.sets_worker < 0 && Clock::now() < give_up_at)
      std::this_thread::sleep_for(200us);
    const int slot = signals_.sets_worker;
    if (slot >= 0 && run_.settings.workers > 1) crew_.freeze(crew_.worker(slot), chaos_lease / 2);
    expiries_ += run_.target.expire_leases();
    run_.target.store().nudge();
  }

  void strike_producer(std::int64_t round) {
    const std::size_t place = crew_.producer(random_());
    std::this_thread::sleep_for(std::chrono::microseconds{below(8000)});
    if (round % 50 == 6) {
      freeze_past_lease(place);
    } else if (!crew_.frozen(place)) {
      crew_.replace(place);
      ++producer_kills_;
    }
  }

  /// The worker in which a handler started last, or its neighbour if that one is frozen.
  [[nodiscard]] std::size_t victim() const {
    const int slot = signals_.busy_worker;
    return crew_.worker(crew_.frozen(crew_.worker(slot)) ? (slot + 1) % run_.settings.workers
                                                         : slot);
  }

  /// Lets producers go on to `allowance`, and gives the deliveries that this adds.
  std::int64_t allow(std::int64_t allowance) {
    const std::int64_t added = deliveries_of(signals_.allowance, allowance);
    deliveries_ += added;
    signals_.allowance = allowance;
    return added;
  }

  /// To the subscribers of the present release, for the events from `first` up to `end`.
  [[nodiscard]] std::int64_t deliveries_of(std::int64_t first, std::int64_t end) const {
    std::int64_t deliveries = 0;
    for (std::size_t page = 0; page < chaos_subscribers.size(); ++page) {
      if (chaos_subscribers.at(page).since > signals_.release) continue;
      for (std::int64_t n = first; n < end; ++n) deliveries += plan_.gets(page, n) ? 1 : 0;
    }
    return deliveries;
  }

  void await_producers() {
    while (!crew_.has_produced()) {
      crew_.check();
      std::this_thread::sleep_for(10ms);
    }
  }

  /// Waits until handlers have had that many deliveries, or all that there will be for now.
  void await(std::int64_t handled) {
    while (signals_.handled < handled) {
      const bool complete = crew_.has_produced();
      await_handled(run_, handled, [&] { crew_.check(); });
      if (complete) return;
    }
  }

  std::int64_t below(std::int64_t bound) {
    return bound > 0 ? static_cast<std::int64_t>(random_() % static_cast<std::uint64_t>(bound)) : 0;
  }

  const Run& run_;
  Signals& signals_;
  ChaosPlan plan_;
  Crew crew_;
  std::mt19937_64 random_;
  std::int64_t deliveries_ = 0;
  std::int64_t producer_kills_ = 0;
  std::int64_t freezes_ = 0;
  std::int64_t cuts_ = 0;
  std::int64_t expiries_ = 0;
};

Problems audit(const Run& run) {
  const ChaosPlan plan{run.settings};
  read_effects(run.target.sql(), [&](std::size_t page, std::span<const std::int64_t> numbers) {
    for (const std::int64_t n : numbers) run.ledger->note(page, n, plan.key(page, n));
  });
  Problems problems;
  for (std::size_t page = 0; page < chaos_subscribers.size(); ++page) {
    const ChaosSubscriber& subscriber = chaos_subscribers.at(page);
    run.ledger->audit(page,
                      {.subscriber = own(subscriber.name),
                       .events = run.settings.events,
                       .gets = [&](std::int64_t n) { return plan.gets(page, n); },
                       .may_repeat = subscriber.form == Form::calls_batch},
                      problems);
  }
  audit_dead_letters(run.target, problems);
  // This reads every row, so it also finds one that no index of pending rows leads to.
  const std::int64_t left = run.target.sql().number(
      "SELECT count(*) FROM outbox_events WHERE processed_at IS NULL AND failed_at IS NULL");
  if (left > 0) problems.push_back(std::to_string(left) + " rows were left unsettled");
  return problems;
}

}  // namespace

Report chaos(const Settings& settings, Target& target) {
  static_assert(chaos_subscribers.size() <= Ledger::max_pages);
  const Run run{settings, target, Ledger::create(chaos_subscribers.size(), settings.events)};
  Figures figures = Director{run}.direct();
  return {.figures = std::move(figures), .problems = audit(run)};
}

}  // namespace onceward::bench
