#include "runtime/base/thread_pool.hpp"

#include <algorithm>
#include <cassert>
#include <deque>
#include <list>
#include <system_error>
#include <utility>
#include <vector>

namespace onceward::detail {

class ThreadPool::State : public std::enable_shared_from_this<State> {
 public:
  State(SharedEnv env, std::size_t most_threads, std::optional<Duration> slow)
      : env_{std::move(env)}, most_{most_threads}, slow_{slow} {}

 private:
  friend ThreadPool;

  static constexpr std::chrono::seconds idle_time{30};

  struct Queued {
    Work work{};
    std::size_t weight = 0;
    SteadyTime since{};
  };

  struct Worker {
    std::jthread thread;
    std::condition_variable_any called;
    Queued job;             ///< Its `work` is empty unless the worker is yet to begin it.
    SteadyTime given_at{};  ///< When it got its last job.
    bool dismissed = false;
  };
  using Place = std::list<Worker>::iterator;

  Place start_worker() {
    const auto place = workers_.emplace(workers_.end());
    try {
      place->thread = env_->start_thread(
          [self = shared_from_this(), place](const std::stop_token&) { self->serve(place); });
    } catch (...) {
      workers_.erase(place);
      throw;
    }
    return place;
  }

  void give_next(Place worker) {
    worker->job = std::move(waiting_.front());
    waiting_.pop_front();
    if (slow_) worker->given_at = env_->now();
  }

  /// While none is idle.
  [[nodiscard]] std::size_t counted_threads() const {
    if (!slow_) return workers_.size() - dismissed_;
    return std::ranges::count_if(workers_, [since = env_->now() - *slow_](const Worker& each) {
      return !each.dismissed && each.given_at > since;
    });
  }

  // The worker that was idle last goes first, so that those which are not needed can end.
  std::optional<SteadyTime> deal() {
    for (; !waiting_.empty() && !idle_.empty(); idle_.pop_back()) {
      give_next(idle_.back());
      idle_.back()->called.notify_one();
    }
    try {
      while (!waiting_.empty() && counted_threads() < most_) give_next(start_worker());
    } catch (const std::system_error&) {
      return waiting_.front().since;
    }
    return std::nullopt;
  }

  void serve(Place self) {
    std::unique_lock lock{mutex_};
    while (await_job(self, lock)) {
      Queued job = std::exchange(self->job, {});
      lock.unlock();
      std::exchange(job.work, nullptr)();
      lock.lock();
      assert(unfinished_ >= job.weight);
      unfinished_ -= job.weight;
      ++finished_;
      changed_.notify_all();
      if (!waiting_.empty()) {
        give_next(self);
      } else if (self->thread.joinable()) {
        idle_.push_back(self);
      } else {
        dismiss(self);
      }
    }
    // Each thread that ends joins the one before it, and `release` joins the last.
    if (self->thread.joinable()) ended_ = std::move(self->thread);
    workers_.erase(self);
    --dismissed_;
    changed_.notify_all();
  }

  bool await_job(Place self, std::unique_lock<std::mutex>& lock) {
    const auto called = [&] { return self->job.work || self->dismissed; };
    while (!called()) {
      if (env_->wait(self->called, lock, env_->now() + idle_time, {}, called)) break;
      if (reserved_ && workers_.size() - dismissed_ == 1) continue;
      std::erase(idle_, self);
      dismiss(self);
    }
    return !self->dismissed;
  }

  void dismiss(Place worker) {
    worker->dismissed = true;
    ++dismissed_;
    worker->called.notify_one();
  }

  void release(std::unique_lock<std::mutex>& lock) {
    reserved_ = false;
    for (const Place worker : std::exchange(idle_, {})) dismiss(worker);
    if (dismissed_ > 0) {
      env_->wait(changed_, lock, SteadyTime::max(), {}, [&] { return dismissed_ == 0; });
    }
    if (ended_.joinable()) ended_.join();
  }

  SharedEnv env_;
  std::size_t most_;
  std::optional<Duration> slow_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::list<Worker> workers_;
  std::vector<Place> idle_;
  std::size_t dismissed_ = 0;  ///< Of `workers_`.
  std::jthread ended_;
  bool reserved_ = false;
  std::deque<Queued> waiting_;
  std::size_t unfinished_ = 0;
  std::size_t finished_ = 0;  ///< How many jobs.
};

ThreadPool::ThreadPool(SharedEnv env, std::size_t most_threads, std::optional<Duration> slow)
    : state_{std::make_shared<State>(std::move(env), most_threads, slow)} {}

ThreadPool::~ThreadPool() { abandon(); }

void ThreadPool::reserve() {
  const std::scoped_lock lock{state_->mutex_};
  if (state_->workers_.size() == state_->dismissed_)
    state_->idle_.push_back(state_->start_worker());
  state_->reserved_ = true;
  state_->deal();
}

void ThreadPool::release() {
  std::unique_lock lock{state_->mutex_};
  state_->release(lock);
}

std::size_t ThreadPool::abandon() {
  std::deque<State::Queued> dropped;
  std::unique_lock lock{state_->mutex_};
  dropped.swap(state_->waiting_);
  std::size_t weight = 0;
  for (const State::Queued& each : dropped) weight += each.weight;
  state_->unfinished_ -= weight;
  // A worker may finish while others are being released.
  do {
    state_->release(lock);
  } while (!state_->idle_.empty());
  for (State::Worker& busy : state_->workers_) {
    if (busy.thread.joinable()) busy.thread.detach();
  }
  return weight;
}

bool ThreadPool::submit(Work work, std::size_t weight) {
  const std::scoped_lock lock{state_->mutex_};
  state_->waiting_.push_back({std::move(work), weight, state_->env_->now()});
  state_->unfinished_ += weight;
  return !state_->deal();
}

std::size_t ThreadPool::unfinished() const {
  const std::scoped_lock lock{state_->mutex_};
  return state_->unfinished_;
}

bool ThreadPool::is_held_back() const {
  const std::scoped_lock lock{state_->mutex_};
  return !state_->waiting_.empty();
}

std::optional<SteadyTime> ThreadPool::grow() {
  const std::scoped_lock lock{state_->mutex_};
  return state_->deal();
}

bool ThreadPool::await(SteadyTime deadline, const std::stop_token& stop,
                       const std::function<bool(std::size_t)>& enough) const {
  std::unique_lock lock{state_->mutex_};
  const auto ready = [&] { return enough(state_->unfinished_); };
  return ready() || state_->env_->wait(state_->changed_, lock, deadline, stop, ready);
}

void ThreadPool::flush(SteadyTime deadline) const {
  std::unique_lock lock{state_->mutex_};
  const Env& env = *state_->env_;
  while (state_->unfinished_ > 0 && env.now() < deadline) {
    const std::size_t before = state_->finished_;
    if (!env.wait(state_->changed_, lock, std::min(deadline, env.now() + std::chrono::seconds{1}),
                  {}, [&] { return state_->finished_ != before; })) {
      return;
    }
  }
}

}  // namespace onceward::detail
