#include "tests/support/waiting.hpp"

#include <algorithm>
#include <condition_variable>
#include <future>
#include <latch>
#include <thread>

namespace onceward::test {

using namespace std::chrono_literals;

bool eventually(const std::function<bool()>& condition, std::chrono::milliseconds bound) {
  const auto deadline = std::chrono::steady_clock::now() + bound;
  for (auto pause = 1ms; !condition(); pause = std::min(pause * 2, 25ms)) {
    if (std::chrono::steady_clock::now() >= deadline) return false;
    std::this_thread::sleep_for(pause);
  }
  return true;
}

void wait_for_stop(const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock{mutex};
  std::condition_variable_any{}.wait_for(lock, stop, patience, [] { return false; });
}

void race(int threads, const std::function<void(int)>& work) {
  std::latch start{threads};
  std::vector<std::future<void>> racers;
  racers.reserve(threads);
  for (int index = 0; index < threads; ++index) {
    racers.push_back(std::async(std::launch::async, [&, index] {
      start.arrive_and_wait();
      work(index);
    }));
  }
  for (auto& racer : racers) racer.get();
}

struct Counter::State {
  std::mutex mutex;
  std::condition_variable changed;
  int count = 0;
};

Counter::Counter() : state_{std::make_shared<State>()} {}

int Counter::add() const {
  const std::scoped_lock lock{state_->mutex};
  state_->changed.notify_all();
  return ++state_->count;
}

int Counter::count() const {
  const std::scoped_lock lock{state_->mutex};
  return state_->count;
}

bool Counter::reaches(int count) const {
  std::unique_lock lock{state_->mutex};
  return state_->changed.wait_for(lock, patience, [&] { return state_->count >= count; });
}

void Gate::pass() const {
  arrivals_.add();
  static_cast<void>(opened_.reaches(1));
}

}  // namespace onceward::test
