// The findings about breakers and holds. A limit is no fault, so it gets only a note.

#include <spdlog/fmt/fmt.h>

#include <onceward/wording.hpp>
#include <onceward/words.hpp>

#include "runtime/base/text/text.hpp"
#include "runtime/operations/doctor/diagnosis.hpp"
#include "runtime/operations/flow/obstacles.hpp"

namespace onceward::detail {
namespace {

void check_hold(const std::string& name, const Gate& gate, const Census::Tally& rows, Timestamp now,
                Diagnosis& diagnosis) {
  const std::optional<Timestamp> until = gate.hold_at(now);
  if (!until) return;
  const std::string hold = describe_hold(gate, excerpt(name), now);
  const Duration waited = age(rows.waiting_since, now);
  const bool is_long = waited > too_long || *until - now > too_long;
  if (!is_long || rows.pending == 0) return diagnosis.notes.push_back(hold);
  diagnosis.findings.push_back(
      {Finding::Kind::held, gate.is_open, name,
       fmt::format("{} It has {} pending, the oldest for {}.", hold, counted(rows.pending, "event"),
                   format_age(waited)),
       fmt::format("{} To go on at once, run `{}`.",
                   gate.is_open ? "Mend the cause, and it recovers by itself."
                                : "It goes on by itself. If this recurs, give it a lower `rate`.",
                   resume_command(name))});
}

void check_held_groups(const std::string& name, const SubscriberGates& gates, Timestamp now,
                       Diagnosis& diagnosis) {
  const std::vector<std::string> held = gates.groups_held_after(now + too_long);
  if (held.empty()) return;
  const std::string& first = held.front();
  diagnosis.findings.push_back(
      {Finding::Kind::held, false, name,
       fmt::format("{} has {} that will be held for over a minute. {}", excerpt(name),
                   counted(std::ssize(held), "group"),
                   describe_hold(gates.groups.at(first), describe(Scope::of_group(first)), now)),
       fmt::format("Each goes on by itself. To free them all at once, run `{}`.",
                   resume_command(name))});
}

}  // namespace

void diagnose_flow(const Symptoms& symptoms, Diagnosis& diagnosis) {
  const Timestamp now = symptoms.census.at;
  for (const auto& [name, own] : by_subscriber(symptoms.census)) {
    const SubscriberGates& gates = symptoms.gates.of(name);
    check_hold(name, gates.all, own.all, now, diagnosis);
    check_held_groups(name, gates, now, diagnosis);
    if (!symptoms.limited.contains(name) || gates.all.hold_at(now)) continue;
    diagnosis.notes.push_back(fmt::format(
        "{} has {} pending, the oldest due for {}, as its limits or its groups' holds keep them "
        "back. `onceward limit {}` shows the limits, and can change them.",
        excerpt(name), counted(own.all.pending, "event"), format_age(age(own.all.due_since, now)),
        argument(name, "NAME")));
  }
}

}  // namespace onceward::detail
