#include "runtime/delivery/execution/assignment.hpp"

#include <algorithm>
#include <cassert>
#include <utility>

#include "runtime/delivery/execution/epilogue.hpp"

namespace onceward::detail {
namespace {

// The runner may still be filling in the headers of a job that did not start.
ClaimedRow copy_beside_runner(const ClaimedRow& row, const Outcome& outcome) {
  ClaimedRow copy{.ref = row.ref,
                  .headers_json = row.headers_json,
                  .suspect = row.suspect,
                  .had_before = row.had_before,
                  .gated = row.gated,
                  .on_ramp = row.on_ramp,
                  .expiries = row.expiries,
                  .put_offs = row.put_offs};
  if (outcome.kind == Outcome::Kind::not_started) {
    copy.event.key = row.event.key;
    copy.event.payload = row.event.payload;
  } else {
    copy.event = row.event;
  }
  return copy;
}

}  // namespace

Assignment::Assignment(std::vector<Job> jobs, std::shared_ptr<std::atomic<std::size_t>> stuck)
    : jobs_{std::move(jobs)},
      decided_(jobs_.size()),
      committed_(jobs_.size()),
      end_{jobs_.size()},
      stuck_{std::move(stuck)} {}

Job* Assignment::take(const Handler* handler) {
  const std::scoped_lock lock{mutex_};
  if (abandoned_ || next_ == end_) return nullptr;
  if (handler != nullptr && jobs_[next_].handler != handler) return nullptr;
  return &jobs_[next_++];
}

std::optional<Assignment::Upcoming> Assignment::peek(const Handler& handler) const {
  const std::scoped_lock lock{mutex_};
  if (abandoned_ || next_ == end_ || jobs_[next_].handler != &handler) return std::nullopt;
  return Upcoming{&jobs_[next_], jobs_[next_].row.event.id};
}

const Job* Assignment::put_back(const Job& first) {
  const std::scoped_lock lock{mutex_};
  while (jobs_.data() + next_ > &first && !decided_[next_ - 1]) --next_;
  const Job* const back = jobs_.data() + next_;
  if (curtailed_) release_unreached();
  return back;
}

bool Assignment::enter(std::span<Job* const> jobs, SteadyTime now, Entry entry) {
  const std::scoped_lock lock{mutex_};
  if (abandoned_) return false;
  running_.assign(jobs.begin(), jobs.end());
  running_since_ = now;
  entry_ = entry;
  waited_ = {};
  return true;
}

void Assignment::note_wait(bool waiting, SteadyTime now) {
  const std::scoped_lock lock{mutex_};
  waited_ += now - waiting_since_.value_or(now);
  waiting_since_ = waiting ? std::optional{now} : std::nullopt;
}

SteadyDuration Assignment::waited(SteadyTime now) const {
  const std::scoped_lock lock{mutex_};
  return waited_ + (now - waiting_since_.value_or(now));
}

void Assignment::leave(SteadyTime now) {
  const std::scoped_lock lock{mutex_};
  if (is_in_handler()) handler_time_ += now - running_since_;
  charge_running_jobs(now);
  running_.clear();
}

void Assignment::conclude(const Job& job, Outcome outcome) {
  const std::scoped_lock lock{mutex_};
  conclude_locked(job, std::move(outcome));
}

bool Assignment::hand_over(Job& job, std::shared_ptr<Flight> flight) {
  const std::scoped_lock lock{mutex_};
  if (abandoned_) return false;
  decided_[&job - jobs_.data()] = true;
  job.flight = std::move(flight);
  started_.push_back(std::exchange(job, {}));
  return true;
}

void Assignment::note_committed(const Job& job) {
  const std::scoped_lock lock{mutex_};
  committed_[&job - jobs_.data()] = true;
}

bool Assignment::is_committed(const Job& job) const {
  const std::scoped_lock lock{mutex_};
  return committed_[&job - jobs_.data()];
}

void Assignment::change_jobs(const std::function<void()>& change) {
  const std::scoped_lock lock{mutex_};
  change();
}

void Assignment::finish() {
  const std::scoped_lock lock{mutex_};
  if (abandoned_ && !finished_) --*stuck_;
  finished_ = true;
}

std::vector<Concluded> Assignment::collect() {
  const std::scoped_lock lock{mutex_};
  std::vector<Concluded> collected;
  collected.reserve(concluded_.size());
  // A shared commit concludes its failures first, and a breaker would take them for a row of them.
  const auto place = &std::pair<std::size_t, Outcome>::first;
  if (!std::ranges::is_sorted(concluded_, {}, place)) std::ranges::sort(concluded_, {}, place);
  for (auto& [at, outcome] : std::exchange(concluded_, {})) {
    ClaimedRow& row = jobs_[at].row;
    collected.push_back(
        {finished_ ? std::move(row) : copy_beside_runner(row, outcome), std::move(outcome)});
  }
  return collected;
}

std::vector<Job> Assignment::collect_started() {
  const std::scoped_lock lock{mutex_};
  return std::exchange(started_, {});
}

std::vector<Job> Assignment::take_back() {
  const std::scoped_lock lock{mutex_};
  if (abandoned_ || finished_) return {};
  std::size_t first = next_;
  while (first > 0 && first < end_ && same_key(jobs_[first - 1], jobs_[first])) ++first;
  const auto begin = std::make_move_iterator(jobs_.begin());
  std::vector<Job> taken{begin + static_cast<std::ptrdiff_t>(first),
                         begin + static_cast<std::ptrdiff_t>(end_)};
  end_ = first;
  return taken;
}

void Assignment::curtail() {
  const std::scoped_lock lock{mutex_};
  curtailed_ = true;
  release_unreached();
}

void Assignment::release_unreached() {
  for (std::size_t at = next_; at < end_; ++at) {
    conclude_locked(jobs_[at], {Outcome::Kind::not_started});
  }
  end_ = next_;
}

std::optional<Assignment::Running> Assignment::running() const {
  const std::scoped_lock lock{mutex_};
  if (running_.empty()) return std::nullopt;
  return Running{running_since_, running_.size(), running_.front()->handler->kind, entry_};
}

bool Assignment::runs_any(const std::function<bool(const RowRef&)>& test) const {
  const std::scoped_lock lock{mutex_};
  return std::ranges::any_of(running_, [&](const Job* job) {
    return !committed_[job - jobs_.data()] && test(job->row.ref);
  });
}

SteadyDuration Assignment::handler_time(SteadyTime now) const {
  const std::scoped_lock lock{mutex_};
  return is_in_handler() ? handler_time_ + (now - running_since_) : handler_time_;
}

bool Assignment::abandon(const Outcome& outcome, SteadyTime now,
                         std::optional<SteadyTime> only_since) {
  std::unique_lock lock{mutex_};
  if (abandoned_ || (only_since && (running_.empty() || running_since_ != *only_since))) {
    return false;
  }
  abandoned_ = true;
  if (!finished_) ++*stuck_;
  charge_running_jobs(now);
  const bool is_over = std::ranges::all_of(running_, [&](const Job* job) {
    return decided_[job - jobs_.data()] || committed_[job - jobs_.data()];
  });
  const Tidings tidings{running_, is_over ? Outcome{Outcome::Kind::committed} : outcome};
  Outcome shared = outcome;
  if (!running_.empty()) shared.stands_for = running_.front()->row.event.id;
  for (const Job* job : running_) conclude_locked(*job, shared);
  for (std::size_t at = 0; at < end_; ++at) {
    conclude_locked(jobs_[at], {Outcome::Kind::not_started});
  }
  lock.unlock();
  tidings.tell();
  return true;
}

void Assignment::stop_handler(const Env& env) {
  while (env.sleep(std::chrono::hours{1}, abort_.get_token())) {
  }
  stop_.request_stop();
}

void Assignment::conclude_locked(const Job& job, Outcome outcome) {
  const std::size_t at = &job - jobs_.data();
  assert(at < end_);
  if (decided_[at]) return;
  decided_[at] = true;
  if (committed_[at]) outcome = {Outcome::Kind::committed};
  outcome.handler_time = job.handler_time;
  concluded_.emplace_back(at, std::move(outcome));
}

void Assignment::charge_running_jobs(SteadyTime now) {
  if (!is_in_handler()) return;
  const auto share = (now - running_since_) / std::ssize(running_);
  for (Job* job : running_) job->handler_time = share + job->handler_time.value_or(share.zero());
}

}  // namespace onceward::detail
