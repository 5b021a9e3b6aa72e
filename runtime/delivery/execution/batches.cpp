#include "runtime/delivery/execution/batches.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

namespace onceward::detail {
namespace {

using Likeness = std::pair<bool, std::vector<std::optional<std::string_view>>>;

Likeness likeness_of(const ClaimedRow& row, std::span<const std::string> inherited) {
  Likeness likeness{row.had_before, {}};
  likeness.second.emplace_back(row.event.group);
  for (const std::string& name : inherited) {
    auto& value = likeness.second.emplace_back();
    if (const auto found = row.event.headers.find(name); found != row.event.headers.end()) {
      value = found->second;
    }
  }
  return likeness;
}

// Statements inherit nothing, so any events may go together. But what they append for an event that
// was processed before is dropped, and that is set up for one handler at a time.
std::vector<Jobs> sql_batches_of(const Jobs& jobs) {
  if (std::ranges::none_of(jobs, [](const Job* job) { return job->row.had_before; })) return {jobs};
  return singly(jobs);
}

}  // namespace

std::vector<Jobs> singly(const Jobs& jobs) {
  std::vector<Jobs> each;
  each.reserve(jobs.size());
  for (Job* job : jobs) each.push_back({job});
  return each;
}

std::vector<Jobs> batches_of(const Jobs& jobs, std::span<const std::string> inherited) {
  if (jobs.front()->handler->is_sql) return sql_batches_of(jobs);
  const auto is_like_first = [&first = jobs.front()->row](const Job* job) {
    return job->row.had_before == first.had_before && job->row.event.group == first.event.group;
  };
  if (inherited.empty() && std::ranges::all_of(jobs, is_like_first)) return {jobs};
  std::vector<Jobs> batches;
  std::map<Likeness, std::size_t> last_of_likeness;
  std::map<std::string_view, std::size_t> last_of_key;
  for (Job* job : jobs) {
    const auto& key = job->row.event.key;
    std::size_t& place =
        last_of_likeness.try_emplace(likeness_of(job->row, inherited), batches.size())
            .first->second;
    if (key && place < last_of_key[*key]) place = batches.size();
    if (place == batches.size()) batches.emplace_back();
    batches[place].push_back(job);
    if (key) last_of_key[*key] = place;
  }
  return batches;
}

}  // namespace onceward::detail
