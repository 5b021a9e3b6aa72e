#include "bench/chaos/endurance.hpp"

#include <spdlog/logger.h>

#include <sstream>
#include <thread>

#include "bench/chaos/plan.hpp"

namespace onceward::bench {

using namespace std::chrono_literals;

RelayOptions chaos_options(const Settings& settings) {
  return {.timeout = chaos_timeout,
          .lease = chaos_lease,
          // However often an event is unlucky, it must end processed.
          .max_attempts = unlimited,
          .retry_delay = 20ms,
          .max_retry_delay = 200ms,
          .concurrency = 3,
          .poll_interval = 100ms,
          .shutdown_grace = 2s,
          .logger = settings.verbose ? nullptr : std::make_shared<spdlog::logger>("silent")};
}

void persist(const std::function<void()>& work) {
  const Clock::time_point give_up_at = Clock::now() + 30s;
  while (true) {
    try {
      return work();
    } catch (const std::exception&) {
      if (Clock::now() > give_up_at) throw;
      std::this_thread::sleep_for(10ms);
    }
  }
}

void produce(const Run& run, int slot, std::int64_t end,
             const std::function<std::int64_t(std::int64_t, std::int64_t)>& step) {
  for (std::int64_t next = slot; next < end;) {
    const std::int64_t allowance = run.ledger->signals().allowance;
    if (next >= allowance) {
      std::this_thread::sleep_for(2ms);
    } else {
      persist([&] { next = step(next, allowance); });
    }
  }
}

std::int64_t commit_from_next(
    const Run& run, int slot,
    const std::function<void(AnyTransaction&, Sql&, std::int64_t&)>& work) {
  const std::string own_row = " WHERE producer = " + std::to_string(slot);
  std::int64_t next = 0;
  run.target.transact([&](AnyTransaction& tx, Sql& sql) {
    // An UPDATE waits for a commit of this producer's last life that may still be under way.
    next = sql.number("UPDATE onceward_bench_producers SET next_n = next_n" + own_row +
                      " RETURNING next_n");
    work(tx, sql, next);
    sql.execute("UPDATE onceward_bench_producers SET next_n = " + std::to_string(next) + own_row);
  });
  return next;
}

void read_effects(Sql& sql,
                  const std::function<void(std::size_t, std::span<const std::int64_t>)>& each) {
  for (std::string after = "0";;) {
    const Rows rows =
        sql.query("SELECT seq, page, numbers FROM onceward_bench_effects WHERE seq > " + after +
                  " ORDER BY seq LIMIT 2000");
    if (rows.empty()) return;
    for (const auto& row : rows) {
      std::vector<std::int64_t> numbers;
      std::istringstream list{row[2]};
      for (std::string number; std::getline(list, number, ',');)
        numbers.push_back(std::stoll(number));
      each(std::stoul(row[1]), numbers);
    }
    after = rows.back()[0];
  }
}

}  // namespace onceward::bench
