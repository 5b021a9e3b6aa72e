#include "tests/sim/machine/scheduler.hpp"

#include <algorithm>
#include <cassert>
#include <memory>
#include <utility>

namespace onceward::sim {
namespace {

/// So that a thread which never waits cannot stop the time.
constexpr std::chrono::microseconds step_time{2};

void await_turn(Scheduler::Thread& thread) {
  while (sem_wait(&thread.turn) != 0) {
  }
}

}  // namespace

// A dead process's threads stay blocked on their `Thread`, so none is freed before its own end.
Scheduler::Scheduler(Random& random, double preemption)
    : random_{&random}, preemption_{preemption}, current_{new Thread{new_process("test")}} {
  threads_.push_back(current_);
}

Process& Scheduler::new_process(std::string name) {
  return processes_.emplace_back(Process{std::move(name)});
}

Process& Scheduler::process() const { return *current_->process; }

std::jthread Scheduler::start(Process& process, std::function<void(std::stop_token)> body) {
  auto* const thread = new Thread{process};
  threads_.push_back(thread);
  ++process.threads;
  return std::jthread{[this, thread, body = std::move(body)](std::stop_token stop) mutable {
    const std::unique_ptr<Thread> own{thread};
    await_turn(*thread);
    std::exchange(body, nullptr)(std::move(stop));
    --thread->process->threads;
    std::erase(threads_, thread);
    current_ = choose();
    sem_post(&current_->turn);
  }};
}

void Scheduler::kill(Process& process) {
  process.alive = false;
  std::erase_if(threads_, [&](const Thread* thread) { return thread->process == &process; });
  if (current_->process == &process) run(choose());
}

void Scheduler::freeze(Process& process, SteadyDuration time) {
  process.frozen_until = std::max(process.frozen_until, now_ + time);
  ++process.disturbances;
  if (current_->process == &process) sleep({});
}

bool Scheduler::wait(SteadyTime deadline, const std::function<bool()>& ready) {
  Thread& self = *current_;
  self.deadline = deadline;
  self.ready = &ready;
  run(choose());
  self.deadline = {};
  self.ready = nullptr;
  return ready();
}

void Scheduler::sleep(SteadyDuration time) {
  wait(now_ + time, [] { return false; });
}

void Scheduler::point() {
  Process& own = process();
  if (own.trap && own.points_to_trap-- == 0) std::exchange(own.trap, nullptr)();
  if (random_->chance(preemption_)) run(choose());
}

void Scheduler::hand_to(Thread* next) {
  assert(next->process == current_->process);
  run(next);
}

Scheduler::Thread* Scheduler::choose() {
  now_ += step_time;
  for (runnable_.clear(); runnable_.empty();) {
    SteadyTime next = SteadyTime::max();
    for (Thread* thread : threads_) {
      const SteadyTime thawed = thread->process->frozen_until;
      if (thawed > now_) {
        next = std::min(next, thawed);
      } else if (thread->deadline <= now_ || (*thread->ready)()) {
        runnable_.push_back(thread);
      } else {
        next = std::min(next, thread->deadline);
      }
    }
    assert(!runnable_.empty() || next != SteadyTime::max());
    if (runnable_.empty()) now_ = next;
  }
  const std::size_t chosen = random_->below(runnable_.size());
  choices_ = (choices_ * 31 + runnable_.size()) * 31 + chosen;
  ++steps_;
  return runnable_[chosen];
}

void Scheduler::run(Thread* next) {
  Thread* const self = std::exchange(current_, next);
  if (next == self) return;
  sem_post(&next->turn);
  await_turn(*self);
}

}  // namespace onceward::sim
