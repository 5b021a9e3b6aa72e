#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>
#include <onceward/doctor.hpp>

#include "runtime/operations/causes.hpp"
#include "runtime/operations/doctor/diagnosis.hpp"
#include "runtime/operations/flow/obstacles.hpp"
#include "runtime/operations/selection.hpp"
#include "runtime/store/timer_backend.hpp"

namespace onceward {
namespace {

using namespace detail;

constexpr Window latest_dead_letters{
    .order = Window::Order::newest_first, .rows = 1000, .error_characters = cause_characters};

constexpr const char* nothing_else = "Nothing else can be checked until then.";

Symptoms symptoms_of(Backend& backend) {
  OperationsBackend& operations = backend.operations();
  Symptoms symptoms{operations.census(Census::Scope::unfinished)};
  symptoms.workers = live_workers(backend, symptoms.census.at);
  symptoms.store = operations.facts();
  symptoms.registry = operations.registry();
  symptoms.drift = backend.upkeep().drift(Depth::all_rows);
  symptoms.timers =
      backend.timers().list({}, Symptoms::most_timers, TimerReader::application).timers;
  symptoms.gates = Gates{backend.flow()};
  for (const auto& [name, own] : by_subscriber(symptoms.census)) {
    if (waits_for_limits(backend, name, symptoms.gates.of(name), own, symptoms.census)) {
      symptoms.limited.insert(name);
    }
  }
  for (const Census::Group& group : symptoms.census.groups) {
    if (group.tally.failed == 0 || symptoms.causes.contains(group.subscriber)) continue;
    CauseCounter counter;
    const Selection dead{.rows = Selection::Rows::failed, .subscriber = group.subscriber};
    for (const StoredRow& stored : operations.rows(dead, latest_dead_letters)) {
      if (stored.row.subscriber == group.subscriber) counter.add(stored.row);
    }
    const std::vector<Cause> causes = counter.causes();
    if (!causes.empty()) symptoms.causes[group.subscriber] = causes.front();
  }
  return symptoms;
}

}  // namespace

std::string_view to_string(Finding::Kind kind) {
  constexpr std::array names{
      "schema_behind",   "durability_off",    "dead_letters", "blocked_key",      "no_worker",
      "no_subscription", "failing",           "paused",       "long_transaction", "cleanup_overdue",
      "large_tables",    "misdated",          "damaged",      "stalled",          "write_locked",
      "shared_name",     "retention_differs", "held",         "timers_overdue"};
  return names.at(static_cast<std::size_t>(kind));
}

Diagnosis doctor(const AnyStore& store) {
  Backend& backend = backend_of(store);
  const std::optional<Lockout> lockout = backend.upkeep().lockout(Lockout::Stops::deliveries);
  if (lockout && lockout->stops == Lockout::Stops::reads) {
    return {diagnose({.lockout = lockout}).findings, {nothing_else}};
  }
  const std::vector<Defect> defects = backend.upkeep().defects();
  try {
    Symptoms symptoms = symptoms_of(backend);
    symptoms.defects = defects;
    symptoms.lockout = lockout;
    return diagnose(symptoms);
  } catch (const StoreError&) {
    if (defects.empty()) throw;
  }
  Diagnosis diagnosis{.notes = {nothing_else}};
  std::ranges::transform(defects, std::back_inserter(diagnosis.findings), finding_of);
  return diagnosis;
}

Diagnosis doctor(const UnfitDatabase& refusal) { return {refusal.findings(), {nothing_else}}; }

SchemaBehind::SchemaBehind(int version, int needed)
    : StoreError{fmt::format(
          "the database is at migration {}, and this release needs {}; run `onceward migrate`",
          version, needed)},
      version_{version},
      needed_{needed} {}

Diagnosis doctor(const SchemaBehind& refusal) {
  const Finding behind{
      .kind = Finding::Kind::schema_behind,
      .at_risk = true,
      .problem =
          fmt::format("The schema is behind: it is at migration {}, and this release needs {}. "
                      "A worker that may not migrate will not start.",
                      refusal.version(), refusal.needed()),
      .cure = fmt::format("Run `onceward migrate`, or give your own migration tool the output of "
                          "`onceward migrate --print --from {}`.",
                          refusal.version())};
  return {{behind}, {nothing_else}};
}

}  // namespace onceward
