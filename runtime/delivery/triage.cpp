#include "runtime/delivery/triage.hpp"

#include <algorithm>

#include "runtime/base/text/text.hpp"

namespace onceward::detail {

Triage triage(std::vector<ClaimedRow> rows, const std::vector<Subscriber>& subscribers,
              const ClaimTerms& terms, bool run_suspects) {
  using enum Outcome::Kind;
  Triage sorted;
  sorted.hauls.resize(subscribers.size());
  for (ClaimedRow& row : rows) {
    if (!row.demand) {
      Outcome outcome{failed, "no subscription matches the tag " + excerpt(row.event.tag) +
                                  "; start a worker that subscribes to it"};
      sorted.unmatched.push_back({std::move(row), std::move(outcome)});
      continue;
    }
    const Subscriber& subscriber = subscribers[*row.demand];
    Haul& haul = sorted.hauls[*row.demand];
    const auto passage = terms.passages.find(*row.demand);
    row.gated = passage != terms.passages.end();
    row.on_ramp = row.gated && passage->second.on_ramp;
    const auto admitted_until = row.gated ? passage->second.start_by : std::nullopt;
    if (row.expired) {
      haul.concluded.push_back(
          {std::move(row), {lease_expired, "the lease expired: its worker crashed or froze"}});
    } else if (row.suspect && !run_suspects) {
      haul.concluded.push_back({std::move(row), {not_started}});
    } else if (const Handler* handler = subscriber.handler_for(row.event.tag)) {
      const SteadyTime start_by =
          terms.began + terms.leases[*row.demand] - subscriber.settings.cover();
      if (haul.jobs.empty()) haul.jobs.reserve(rows.size() / subscribers.size());
      haul.jobs.push_back({std::move(row), handler, start_by});
      if (admitted_until) haul.jobs.back().admitted_until = *admitted_until;
    } else {
      throw Error{"the store claimed a tag that was not asked for: " + excerpt(row.event.tag)};
    }
  }
  for (const auto& [at, passage] : terms.passages) sorted.hauls[at].is_held = passage.held;
  return sorted;
}

// The claim itself takes one of the three, and the next claim may keep the handler waiting.
Duration lease_for(const Settings& settings, SteadyDuration claim_time) {
  return std::max(settings.lease, settings.cover() + std::chrono::ceil<Duration>(3 * claim_time));
}

}  // namespace onceward::detail
