#include "runtime/operations/flow/obstacles.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <onceward/wording.hpp>
#include <onceward/words.hpp>
#include <tuple>

#include "runtime/base/text/text.hpp"
#include "runtime/store/operations_backend.hpp"

namespace onceward::detail {
namespace {

std::string raising_command(const std::string& subscriber, const Scope& scope,
                            std::string_view option) {
  const std::optional<std::string> group = scope.group();
  std::string command = "onceward limit " + argument(subscriber, "NAME");
  if (group && group->empty()) return fmt::format("{} --group-{}", command, option);
  if (group) command += " --group " + argument(*group, "GROUP");
  return fmt::format("{} --{}", command, option);
}

std::optional<Explanation> obstacle_at(FlowBackend& backend, const std::string& subscriber,
                                       const Scope& scope, const Gate& gate, Timestamp now) {
  using Reason = Explanation::Reason;
  if (const std::optional<Timestamp> until = gate.hold_at(now)) {
    return Explanation{
        .reason = Reason::held,
        .until = until,
        .text = "It uses no attempt for now. " + describe_hold(gate, describe(scope), now),
        .command = resume_command(subscriber)};
  }
  const Limit limit = gate.limit();
  const Barrier barrier = gate.barrier();
  if (limit == Limit{} && !barrier.ramp) return std::nullopt;
  const Usage usage = backend.usage(subscriber, scope, barrier.pace, now);
  const Admission admission = admit(barrier, usage, {}, now);
  switch (admission.obstacle) {
    case Admission::Obstacle::none:
      break;
    case Admission::Obstacle::held:
      return Explanation{
          .reason = Reason::held,
          .text = fmt::format("The breaker has just closed, and lets only {} run at once. Each "
                              "success allows one more.",
                              counted(barrier.ramp.value(), "event")),
          .command = resume_command(subscriber)};
    case Admission::Obstacle::rate:
      return Explanation{
          .reason = Reason::rate,
          .until = admission.until,
          .text = fmt::format("It waits because {} has used up its rate of {}. More may start in "
                              "{}, though other events may be first.",
                              describe(scope), format_rate(limit.rate.value()),
                              format_age(admission.until.value() - now)),
          .command = raising_command(subscriber, scope, "rate RATE")};
    case Admission::Obstacle::max_running:
      return Explanation{
          .reason = Reason::max_running,
          .text = fmt::format("It waits for a handler to end, because {} has {} running, and its "
                              "max_running is {}. The first lease ends in {} at the latest, unless "
                              "it is renewed. If a worker was killed, its share comes back when "
                              "its leases end, with no need to raise the limit.",
                              describe(scope), usage.handlers, limit.max_running.value(),
                              format_age(admission.until.value_or(now) - now)),
          .command = raising_command(subscriber, scope, "max-running N")};
  }
  return std::nullopt;
}

bool has_sound_worker(const Staffing& staffing, const std::string& subscriber,
                      const std::string& tag, Timestamp now) {
  return staffing.cover(subscriber, tag) == Cover::taken &&
         !staffing.stall_of(subscriber, tag, now);
}

// A limit that is reached has a little room at most moments, between one claim and the next.
bool is_nearly_reached(const Limit& limit, const Usage& usage) {
  return (limit.max_running && 4 * usage.handlers >= std::int64_t{3} * *limit.max_running) ||
         (limit.rate && 4 * usage.started >= 3 * limit.rate->events);
}

}  // namespace

std::optional<Explanation> obstacle_to(FlowBackend& backend, const std::string& subscriber,
                                       const std::optional<std::string>& group, Timestamp now) {
  const Gates all_gates{backend, subscriber};
  const SubscriberGates& gates = all_gates.of(subscriber);
  const auto own = gates.groups.find(group.value_or(""));
  Gate of_group = own == gates.groups.end() ? Gate{} : own->second;
  of_group.configured = gates.each_group.limit();
  const auto first = obstacle_at(backend, subscriber, Scope::all(), gates.all, now);
  const auto second =
      obstacle_at(backend, subscriber, Scope::of_group(group.value_or("")), of_group, now);
  if (!first || !second) return first ? first : second;
  // Of two obstacles, a hold matters more, and then the one that is known to last longer.
  const auto weight = [](const Explanation& obstacle) {
    return std::tuple{obstacle.reason == Explanation::Reason::held, obstacle.until};
  };
  return weight(*first) > weight(*second) ? first : second;
}

bool waits_for_limits(Backend& backend, const std::string& subscriber, const SubscriberGates& gates,
                      const SubscriberCensus& rows, const Census& census) {
  const Timestamp now = census.at;
  const Limit limit = gates.all.limit();
  const bool gates_groups = gates.limits_groups() || !gates.groups_held_after(now).empty();
  if ((limit == Limit{} && !gates_groups) || age(rows.all.due_since, now) <= too_long) return false;
  const Staffing staffing{census.subscriptions, live_workers(backend, now)};
  for (const auto& [tag, tally] : rows.by_tag) {
    const bool is_overdue = age(tally.due_since, now) > too_long;
    if (is_overdue && !has_sound_worker(staffing, subscriber, tag, now)) return false;
  }
  // A census does not tell whose rows wait. But a worker reports those that no gate keeps from it.
  if (gates_groups || rows.all.running == 0) return true;
  return is_nearly_reached(
      limit, backend.flow().usage(subscriber, Scope::all(), gates.all.barrier().pace, now));
}

std::string describe(const Scope& scope) {
  const std::optional<std::string> group = scope.group();
  if (!group) return "the subscriber";
  return group->empty() ? "the default group (events with no group)"
                        : "the group " + excerpt(*group);
}

std::string describe_hold(const Gate& gate, std::string_view whom, Timestamp now) {
  const Duration left = gate.hold_at(now).value() - now;
  const std::string error = quoted_reason(gate.held_by.error);
  if (!gate.is_open) {
    return fmt::format("A Retry-After holds {} for another {}. It came with the error {}.", whom,
                       format_age(left), error);
  }
  return fmt::format(
      "The breaker of {} is open after the error {}. It tries one event at a time{}, and closes "
      "when one succeeds.",
      whom, error, left > Duration{} ? ", the next in " + format_age(left) : "");
}

}  // namespace onceward::detail
