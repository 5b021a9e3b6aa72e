#include "actors/caf/crew.hpp"

#include <algorithm>

namespace onceward::detail {
namespace {

using namespace std::chrono_literals;

constexpr auto tending_interval = 250ms;
/// A task that has lacked a thread for this long makes the relay unhealthy.
constexpr auto bearable_wait = 5s;
/// How long a stop gives an abandoned handler to heed its stop token.
constexpr auto return_time = 250ms;

}  // namespace

Crew::Crew(std::shared_ptr<StoreCore> core, SharedContext context,
           std::shared_ptr<Letterbox> letterbox)
    : core_{std::move(core)},
      context_{std::move(context)},
      letterbox_{std::move(letterbox)},
      store_{context_->env},
      handlers_{context_->env},
      interrupts_{context_->env},
      watch_{context_->env} {
  for (ThreadPool* pool : {&store_, &handlers_, &interrupts_}) pool->reserve();
}

ThreadPool& Crew::pool_for(const Task& task) {
  if (std::holds_alternative<Execute>(task)) return handlers_;
  if (std::holds_alternative<Interrupt>(task)) return interrupts_;
  return std::holds_alternative<Watch>(task) ? watch_ : store_;
}

void Crew::start(Task task, std::optional<ActorId> actor) {
  ThreadPool& pool = pool_for(task);
  const bool has_thread = pool.submit([task = std::move(task), actor, core = core_,
                                       context = context_, letterbox = letterbox_]() mutable {
    TaskResult result{actor.value_or(ActorId{})};
    try {
      result.message = perform(std::move(task), *core, *context, Deadlines::enforced);
    } catch (...) {
      result.crash = std::current_exception();
    }
    if (actor) letterbox->post(std::move(result));
  });
  if (!has_thread) next_tending_ = std::min(next_tending_, context_->env->now() + tending_interval);
}

SteadyTime Crew::tend() {
  if (next_tending_ == SteadyTime::max()) return next_tending_;
  const SteadyTime now = context_->env->now();
  if (now < next_tending_) return next_tending_;
  if (!std::exchange(warned_, true)) {
    context_->config->log().warning(
        "cannot start another thread, and works with those that it has; raise the process's limit "
        "on threads, or lower `concurrency`");
  }
  SteadyTime since = SteadyTime::max();
  for (ThreadPool* pool : {&interrupts_, &store_, &handlers_}) {
    since = std::min(since, pool->grow().value_or(since));
  }
  if (since < now - bearable_wait) {
    context_->status.suffer(Fault::threads, "work is waiting, as no thread can be started");
  } else {
    context_->status.recover(Fault::threads);
  }
  const bool short_of_threads = since != SteadyTime::max() || watch_.grow();
  return next_tending_ = short_of_threads ? now + tending_interval : SteadyTime::max();
}

void Crew::dismiss(SteadyTime deadline) {
  const auto none = [](std::size_t unfinished) { return unfinished == 0; };
  interrupts_.await(deadline, {}, none);
  handlers_.await(std::min(deadline, context_->env->now() + return_time), {}, none);
  handlers_.await(deadline, {}, [&](std::size_t running) { return running <= context_->stuck(); });
  store_.await(deadline, {}, none);
  if (!watch_.grow()) watch_.await(deadline, {}, none);
  for (ThreadPool* pool : {&store_, &handlers_, &interrupts_, &watch_}) pool->abandon();
}

}  // namespace onceward::detail
