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
/// After that, for the observer and the log. The sum stays below the promised 5 s.
constexpr auto report_time = 500ms;

}  // namespace

Run::Run(const std::shared_ptr<StoreCore>& core, SharedContext context)
    : context_{std::move(context)}, listener_{*core, [this] {
                                                if (!context_->waking.exchange(true))
                                                  letterbox_->post(Wake{});
                                              }} {
  try {
    context_->config->log().queue().thread().reserve();
    context_->reporter.observer().reserve_thread();
    crew_ = std::make_shared<Crew>(core, context_, letterbox_);
    host_ = context_->env->start_thread(
        [context = context_, letterbox = letterbox_, crew = crew_](const std::stop_token&) {
          host_on_caf(context, *letterbox, *crew);
          letterbox->close();
          context->status.enter(Phase::gone);
        });
  } catch (const std::system_error& error) {
    context_->finish_reports(context_->env->now());
    throw Error{error.what()};
  }
}

Run::~Run() {
  RunStatus& status = context_->status;
  const Env& env = *context_->env;
  const SteadyTime grace_ends = env.now() + context_->config->options().shutdown_grace;
  status.enter(Phase::ending);
  context_->halt.request_stop();
  letterbox_->post(Stop{grace_ends});
  status.await(Phase::quiet, grace_ends + settle_time);

  const SteadyTime exited = env.now() + exit_time;
  letterbox_->post(End{});
  status.await(Phase::gone, exited);
  if (status.phase() == Phase::gone) {
    host_.join();
    crew_->dismiss(exited);
  } else {
    host_.detach();
  }

  context_->finish_reports(grace_ends + settle_time + exit_time + report_time);
}

}  // namespace onceward::detail
