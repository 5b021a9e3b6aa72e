#include "bench/chaos/timer_roles.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <random>

#include "bench/chaos/endurance.hpp"
#include "bench/workers.hpp"

namespace onceward::bench {
namespace {

constexpr std::string_view plain_upsert = R"(
  INSERT INTO outbox_timers (name, due_at, event_tag, payload, headers) VALUES ('{0}', {1}, '{2}', '{3}', '{{"due":"{1}"}}')
  ON CONFLICT (name) DO UPDATE SET due_at = excluded.due_at, payload = excluded.payload, headers = excluded.headers)";

// The row is locked, so each timer's records are in the order of its commits.
constexpr std::string_view record_setting = R"(
  INSERT INTO onceward_bench_effects (page, numbers)
  SELECT {}, '{},{},' || created_at FROM outbox_timers WHERE name = '{}')";

void record(Sql& sql, TimerRecord kind, std::span<const std::int64_t> numbers) {
  if (numbers.empty()) return;
  sql.run(Statement::log_effects, {std::to_string(static_cast<int>(kind)), comma_list(numbers)});
}

class TimerClient {
 public:
  TimerClient(const Run& run, int slot)
      : run_{run},
        slot_{slot},
        random_{run.settings.seed +
                static_cast<std::uint64_t>(run.ledger->signals().allowance + slot)} {}

  /// Takes some steps below `allowance`, and now and then rolls them back.
  std::int64_t take_steps(std::int64_t from, std::int64_t allowance) {
    try {
      return commit_from_next(run_, slot_, [&](AnyTransaction& tx, Sql& sql, std::int64_t& next) {
        // In the order of their timers, so that no two clients deadlock.
        std::vector<std::pair<std::int64_t, std::int64_t>> steps;
        for (auto left = 1 + below(20); left > 0 && next < allowance;
             --left, next += timer_clients) {
          steps.emplace_back(timer_of(next), next);
        }
        std::ranges::sort(steps);
        for (const auto& [timer, step] : steps) {
          step % steps_per_timer != 0 && below(3) == 0 ? cancel(tx, sql, timer)
                                                       : set(tx, sql, timer, step);
        }
        if (below(20) == 0) throw RollBack{};
      });
    } catch (const RollBack&) {
      ++run_.ledger->signals().rollbacks;
      return from;
    }
  }

 private:
  std::int64_t below(std::uint64_t bound) { return static_cast<std::int64_t>(random_() % bound); }
  [[nodiscard]] bool uses_plain_sql() const { return slot_ == timer_clients - 1; }

  std::int64_t timer_of(std::int64_t step) {
    return std::max<std::int64_t>(
        step / steps_per_timer - (step % steps_per_timer == 0 ? 0 : below(300)), 0);
  }

  // With a delay, a timer cannot fire and be set anew in the millisecond of its `created_at`.
  void set(AnyTransaction& tx, Sql& sql, std::int64_t timer, std::int64_t step) {
    const Duration delay{5 + below(100)};
    const std::int64_t due_ms = epoch_ms_in(delay);
    const std::string name = timer_name(timer);
    NewEvent event = make_sample(run_.settings, step);
    if (uses_plain_sql()) {
      sql.execute(fmt::format(plain_upsert, name, due_ms, event.tag, event.payload));
    } else {
      event.options = {.delay = delay, .headers = {{"due", std::to_string(due_ms)}}, .timer = name};
      tx.append(event);
    }
    sql.execute(fmt::format(record_setting, static_cast<int>(TimerRecord::set), timer, step, name));
  }

  void cancel(AnyTransaction& tx, Sql& sql, std::int64_t timer) const {
    const std::string name = timer_name(timer);
    if (uses_plain_sql()
            ? !sql.query("DELETE FROM outbox_timers WHERE name = '" + name + "' RETURNING name")
                   .empty()
            : tx.cancel(name)) {
      record(sql, TimerRecord::cancelled, {&timer, 1});
    }
  }

  const Run& run_;
  int slot_;
  std::mt19937_64 random_;
};

}  // namespace

void fire_timers_in_chaos(const Run& run) {
  persist([&] { run.target.store(); });
  const auto write = [ledger = run.ledger](std::span<const Event> events, AnyTransaction&,
                                           Sql& sql) {
    std::vector<std::int64_t> steps;
    std::vector<std::int64_t> early;
    for (const Event& event : events) {
      steps.push_back(number_in(event.payload));
      if (event.created_at < Timestamp{Duration{std::stoll(event.headers.at("due"))}})
        early.push_back(steps.back());
    }
    record(sql, TimerRecord::fired, steps);
    record(sql, TimerRecord::fired_early, early);
    ledger->signals().handled += std::ssize(events);
  };
  const std::unique_ptr<Subscribers> subscribers =
      run.target.subscribers(chaos_options(run.settings));
  subscribers->raw({.name = own("timers"),
                    .tags = {std::string{Sample::tag}},
                    .form = Form::adds_batch,
                    .enter = [](std::span<const Event>) {},
                    .write = write});
  serve(*subscribers, run.ledger->signals());
}

void set_timers_in_chaos(const Run& run, int slot) {
  TimerClient client{run, slot};
  produce(run, slot, steps_per_timer * run.settings.events,
          std::bind_front(&TimerClient::take_steps, &client));
}

}  // namespace onceward::bench
