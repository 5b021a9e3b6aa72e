#pragma once

#include "bench/report.hpp"
#include "bench/run.hpp"

// Each takes a target that has been taken over, and checks its own result.

namespace onceward::bench {

/// `drain`, and the workloads that differ from it only in their handlers or surroundings.
Report drain(const Settings& settings, Target& target);

Report effect_sql(const Settings& settings, Target& target);
Report flow(const Settings& settings, Target& target);
Report latency(const Settings& settings, Target& target);
Report waiting(const Settings& settings, Target& target);
Report append(const Settings& settings, Target& target);
Report floor(const Settings& settings, Target& target);
Report inbox(const Settings& settings, Target& target);
Report webhook(const Settings& settings, Target& target);
Report publish(const Settings& settings, Target& target);
Report steady(const Settings& settings, Target& target);
Report chaos(const Settings& settings, Target& target);
Report timer_chaos(const Settings& settings, Target& target);
Report broker_chaos(const Settings& settings, Target& target);

}  // namespace onceward::bench
