#include <spdlog/fmt/fmt.h>
#include <spdlog/fmt/ranges.h>

#include <algorithm>
#include <onceward/wording.hpp>
#include <onceward/words.hpp>

#include "runtime/base/text/text.hpp"
#include "runtime/operations/doctor/diagnosis.hpp"

namespace onceward::detail {

void diagnose_timers(const Symptoms& symptoms, Diagnosis& diagnosis) {
  constexpr std::ptrdiff_t most_named = 5;
  const Timestamp now = symptoms.census.at;
  const std::ptrdiff_t overdue = std::ranges::count_if(
      symptoms.timers, [&](const Timer& timer) { return age(timer.due_at, now) > too_long; });
  if (overdue == 0) return;
  std::vector<std::string> names;
  for (const Timer& timer : std::span{symptoms.timers}.first(std::min(overdue, most_named))) {
    names.push_back(excerpt(timer.name, limits::name_bytes));
  }
  const bool may_be_more = std::cmp_equal(overdue, Symptoms::most_timers);
  diagnosis.findings.push_back(
      {Finding::Kind::timers_overdue,
       true,
       {},
       fmt::format("{}{} should have fired up to {} ago: {}{}.", may_be_more ? "At least " : "",
                   counted(overdue, "timer"), format_age(age(symptoms.timers.front().due_at, now)),
                   fmt::join(names, ", "), overdue > most_named ? " and more" : ""),
       std::ranges::all_of(symptoms.workers,
                           [](const WorkerRecord& each) { return each.duties.empty(); })
           ? "Start a worker that has a subscriber. Any such worker fires all timers."
           : "If the workers have only just started, wait for them. Otherwise look in their logs "
             "for an event that the database refuses, or end the transaction that has the timer "
             "locked. `onceward timers` lists the timers, and `onceward cancel NAME` ends one."});
}

}  // namespace onceward::detail
