#include "runtime/delivery/holding/flights.hpp"

#include <utility>

#include "runtime/delivery/execution/flight.hpp"

namespace onceward::detail {

Flights::Flights(std::function<void()> ring) { arrivals_->ring = std::move(ring); }

void Flights::add(Job job) {
  const Number number{++added_};
  job.flight->watch([number, arrivals = arrivals_] {
    std::unique_lock lock{arrivals->mutex};
    arrivals->numbers.push_back(number);
    const bool is_first = arrivals->numbers.size() == 1;
    lock.unlock();
    if (is_first) arrivals->ring();
  });
  jobs_.emplace_hint(jobs_.end(), number, std::move(job));
}

std::vector<Job> Flights::take_ended() {
  std::unique_lock lock{arrivals_->mutex};
  const std::vector<Number> numbers = std::exchange(arrivals_->numbers, {});
  lock.unlock();
  std::vector<Job> ended;
  for (const Number number : numbers) {
    if (const auto entry = jobs_.extract(number)) ended.push_back(std::move(entry.mapped()));
  }
  return ended;
}

std::vector<Job> Flights::take_if(const std::function<bool(const Job&)>& test) {
  std::vector<Job> taken;
  for (auto entry = jobs_.begin(); entry != jobs_.end();) {
    const auto here = entry++;
    if (test(here->second)) taken.push_back(std::move(jobs_.extract(here).mapped()));
  }
  return taken;
}

Job commit_of(Job job, Work effect, SteadyTime start_by) {
  // One handler for all, so that they can share a commit. Only its kind is read.
  static const Handler commits{.tags = {}, .kind = HandlerKind::adds};
  job.handler = &commits;
  job.effect = std::move(effect);
  job.start_by = start_by;
  return job;
}

}  // namespace onceward::detail
