#pragma once

#include <map>
#include <onceward/doctor.hpp>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "runtime/operations/flow/gates.hpp"
#include "runtime/operations/waiting/rules.hpp"
#include "runtime/store/operations_backend.hpp"
#include "runtime/store/upkeep_backend.hpp"

namespace onceward::detail {

/// All that `doctor` goes by.
struct Symptoms {
  static constexpr std::size_t most_timers = 1000;

  Census census{};
  StoreFacts store{};
  Registry registry{};
  std::vector<WorkerRecord> workers{};  ///< The live ones.
  std::vector<Defect> defects{};
  std::set<Drift> drift{};
  std::optional<Lockout> lockout{};
  /// The commonest among each subscriber's latest dead letters.
  std::map<std::optional<std::string>, Cause> causes{};
  Gates gates{};
  std::set<std::string> limited{};  ///< The subscribers that `waits_for_limits` is true of.
  std::vector<Timer> timers{};      ///< The soonest.
};

Diagnosis diagnose(const Symptoms& symptoms);

/// Its part that is about workers.
std::vector<Finding> diagnose_workers(const Symptoms& symptoms);

/// Adds its part that is about breakers, holds and limits.
void diagnose_flow(const Symptoms& symptoms, Diagnosis& diagnosis);

/// Adds its part that is about timers.
void diagnose_timers(const Symptoms& symptoms, Diagnosis& diagnosis);

}  // namespace onceward::detail
