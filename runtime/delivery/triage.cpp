#include "runtime/delivery/triage.hpp"

#include <algorithm>
#include <unordered_map>

#include "runtime/base/text/text.hpp"

namespace onceward::detail {

namespace {

// A store gives each group's rows together, and the last group's would wait for all the others.
// A key's rows stay together. A batch is of one group, so those stay as they are.
void alternate_groups(std::vector<Job>& jobs) {
  const auto has_group = [](const Job& job) { return job.row.event.group.has_value(); };
  if (std::ranges::none_of(jobs, has_group) || jobs.front().handler->batch) return;
  std::unordered_map<std::string, std::size_t> taken;
  std::vector<std::pair<std::size_t, std::size_t>> order;  // Each job's round, and its place.
  order.reserve(jobs.size());
  for (std::size_t at = 0; at < jobs.size(); ++at) {
    const std::size_t round = taken[jobs[at].row.event.group.value_or("")]++;
    order.emplace_back(at > 0 && same_key(jobs[at - 1], jobs[at]) ? order.back().first : round, at);
  }
  std::ranges::sort(order);
  std::vector<Job> alternating;
  alternating.reserve(jobs.size());
  for (const auto& [round, at] : order) alternating.push_back(std::move(jobs[at]));
  jobs = std::move(alternating);
}

}  // namespace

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
  for (Haul& haul : sorted.hauls) alternate_groups(haul.jobs);
  for (const auto& [at, passage] : terms.passages) sorted.hauls[at].is_held = passage.held;
  return sorted;
}

// The claim itself takes one of the three, and the next claim may keep the handler waiting.
Duration lease_for(const Settings& settings, SteadyDuration claim_time) {
  return std::max(settings.lease, settings.cover() + std::chrono::ceil<Duration>(3 * claim_time));
}

}  // namespace onceward::detail
