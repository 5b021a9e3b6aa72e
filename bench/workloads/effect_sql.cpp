#include <thread>

#include "bench/workloads/handlers.hpp"
#include "bench/workloads/program.hpp"
#include "bench/workloads/workloads.hpp"

namespace onceward::bench {

Report effect_sql(const Settings& settings, Target& target) {
  const Run run{settings, target, Ledger::create(1, settings.events)};
  preload(run);
  const std::string organisation =
      is_postgres(settings.db) ? "(:payload::json ->> 'org_id')::integer" : ":payload ->> 'org_id'";
  const std::string file =
      "[[subscriber]]\nshared_commit = true\n" +
      toml_line("name", subscriber_names(settings.workload)[0]) + toml_line("type", "sql") +
      toml_line("tags", Sample::tag) +
      "sql = \"UPDATE onceward_bench_counters SET total = total + 1 WHERE org_id = " +
      organisation + "\"\n";

  Progress progress{"delivering", settings.events};
  const Clock::time_point began = Clock::now();
  Program worker{settings, file, make_secret()};
  const Clock::time_point ended = await_settled(run, settings.events, [&] {
    worker.check();
    const std::int64_t counted =
        target.sql().number("SELECT sum(total) FROM onceward_bench_counters");
    run.ledger->signals().handled = counted;
    progress.show(counted);
    // Counting takes the server's time, so it is done seldom.
    if (counted < settings.events) std::this_thread::sleep_for(std::chrono::milliseconds{20});
  });
  Report report{{count("events", settings.events),
                 per_second("events_per_s", settings.events, ended - began),
                 {"peak_rss_mb", worker.memory().peak_mb, 1}}};
  worker.stop();
  audit_counters(target.sql(), settings.events, report.problems);
  audit_dead_letters(target, report.problems);
  return report;
}

}  // namespace onceward::bench
