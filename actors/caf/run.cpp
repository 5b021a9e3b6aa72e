#include "actors/caf/run.hpp"

#include <system_error>

#include "actors/caf/host.hpp"
#include "runtime/base/log_queue.hpp"

namespace onceward::detail {
namespace {

using namespace std::chrono_literals;

/// After the grace period, for storing the last settlements.
constexpr auto settle_time = 3s;
/// After that, for the actors and their tasks to end.
constexpr auto exit_time = 1400ms;
/// After that, for the observer and the log.
constexpr auto report_time = 400ms;
/// After that, for the last callbacks. The sum stays below the promised 5 s.
constexpr auto callback_time = 100ms;

}  // namespace

SteadyTime Stopper::request() {
  std::unique_lock lock{mutex_};
  if (grace_ends_) return *grace_ends_;
  const SteadyTime grace_ends = context_->env->now() + context_->config->options().shutdown_grace;
  grace_ends_ = grace_ends;
  lock.unlock();
  context_->status.enter(Phase::ending);
  context_->halt.request_stop();
  letterbox_->post(Stop{grace_ends});
  return grace_ends;
}

void Stopper::then(std::function<void(Stopped)> stopped) {
  std::unique_lock lock{mutex_};
  if (!finished_) return waiting_.push_back(std::move(stopped));
  lock.unlock();
  stopped({context_->abandoned});
}

void Stopper::finish() {
  std::unique_lock lock{mutex_};
  finished_ = true;
  const auto waiting = std::exchange(waiting_, {});
  lock.unlock();
  for (const auto& stopped : waiting) {
    try {
      stopped({context_->abandoned});
    } catch (...) {
      // Ignored: nobody is left to tell.
    }
  }
}

Run::Run(const std::shared_ptr<StoreCore>& core, SharedContext context)
    : context_{std::move(context)},
      listener_{*core, [this](News news) {
                  news.events = news.events && !context_->waking.exchange(true);
                  news.timers = news.timers && !context_->waking_timekeeper.exchange(true);
                  if (news.events || news.timers) letterbox_->post(news);
                }} {
  std::stop_source begun;
  try {
    context_->config->log().queue().thread().reserve();
    context_->reporter.observer().reserve_thread();
    host_ = context_->env->start_thread(
        [context = context_, letterbox = letterbox_, stopper = stopper_, begun,
         crew =
             std::make_shared<Crew>(core, context_, letterbox_)](const std::stop_token&) mutable {
          host_on_caf(context, letterbox, *crew, settle_time, begun);
          letterbox->close();
          std::exchange(crew, nullptr)->dismiss(context->env->now() + exit_time);
          context->finish_reports(stopper->request() + settle_time + exit_time + report_time);
          context->status.enter(Phase::over);
          stopper->finish();
          context->status.enter(Phase::gone);
        });
  } catch (const std::system_error& error) {
    context_->finish_reports(context_->env->now());
    throw Error{error.what()};
  }
  if (!host_can_lack_thread()) return;
  context_->status.await(Phase::gone, SteadyTime::max(), begun.get_token());
  if (!begun.stop_requested()) {
    throw Error{
        "CAF cannot start its thread; raise the process's limit on threads, such as systemd's "
        "TasksMax"};
  }
}

Run::~Run() {
  RunStatus& status = context_->status;
  const SteadyTime grace_ends = stopper_->request();
  status.await(Phase::over, grace_ends + settle_time + exit_time + report_time + callback_time);
  // The caller may be one of the callbacks.
  if (host_.get_id() != std::this_thread::get_id() && status.phase() >= Phase::over) {
    status.await(Phase::gone, context_->env->now() + callback_time);
  }
  status.phase() == Phase::gone ? host_.join() : host_.detach();
}

}  // namespace onceward::detail
