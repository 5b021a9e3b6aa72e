#include "actors/caf/crew.hpp"

#include <algorithm>

namespace onceward::detail {
namespace {

using namespace std::chrono_literals;

constexpr auto tending_interval = 250ms;
/// A task that has lacked a thread for this long makes the relay unhealthy.
constexpr auto bearable_wait = 5s;
/// Threads for brief tasks, not counting those whose task has taken `brief_time`.
constexpr std::size_t brief_threads = 2;
constexpr auto brief_time = 30ms;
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
      brief_{context_->env, brief_threads, brief_time},
      watch_{context_->env} {
  for (ThreadPool* pool : {&store_, &handlers_, &interrupts_}) pool->reserve();
  const auto is_async = [](const Subscriber& each) { return each.has(HandlerKind::calls_async); };
  if (std::ranges::any_of(context_->config->subscribers(), is_async)) brief_.reserve();
}

ThreadPool& Crew::pool_for(const Task& task) {
  if (const auto* execute = std::get_if<Execute>(&task))
    return execute->is_brief ? brief_ : handlers_;
  if (std::holds_alternative<StopFlight>(task)) return brief_;
  if (std::holds_alternative<Interrupt>(task) || std::holds_alternative<AnnounceStop>(task)) {
    return interrupts_;
  }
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
  const SteadyTime now = context_->env->now();
  if (!brief_.is_held_back()) {
    next_brief_tending_ = SteadyTime::max();
  } else if (now >= next_brief_tending_ || next_brief_tending_ == SteadyTime::max()) {
    if (brief_.grow()) next_tending_ = std::min(next_tending_, now + tending_interval);
    next_brief_tending_ = now + brief_time / 3;
  }
  return std::min(next_brief_tending_, tend_shortage());
}

SteadyTime Crew::tend_shortage() {
  if (next_tending_ == SteadyTime::max()) return next_tending_;
  const SteadyTime now = context_->env->now();
  if (now < next_tending_) return next_tending_;
  if (!std::exchange(warned_, true)) {
    context_->config->log().warning(
        "cannot start another thread, and works with those that it has; raise the process's limit "
        "on threads, or lower `concurrency`");
  }
  SteadyTime since = SteadyTime::max();
  for (ThreadPool* pool : {&interrupts_, &store_, &brief_, &handlers_}) {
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
  const Env& env = *context_->env;
  // The stop tokens of asynchronous handlers may be waiting behind one that is stuck.
  while (brief_.is_held_back() && env.now() < deadline) {
    brief_.grow();
    brief_.await(std::min(deadline, env.now() + brief_time), {}, none);
  }
  const SteadyTime returned = std::min(deadline, env.now() + return_time);
  for (const ThreadPool* pool : {&handlers_, &brief_}) {
    pool->await(returned, {}, none);
    pool->await(deadline, {}, [&](std::size_t running) { return running <= context_->stuck(); });
  }
  store_.await(deadline, {}, none);
  if (!watch_.grow()) watch_.await(deadline, {}, none);
  for (ThreadPool* pool : {&store_, &handlers_, &interrupts_, &brief_, &watch_}) pool->abandon();
}

}  // namespace onceward::detail
