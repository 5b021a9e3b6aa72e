#include "actors/run.hpp"

#include <algorithm>
#include <caf/actor_clock.hpp>
#include <caf/actor_system_config.hpp>
#include <future>
#include <thread>

#include "actors/host.hpp"

namespace onceward::detail {
namespace {

using namespace std::chrono_literals;

/// After the grace period, for storing the last settlements.
constexpr auto settle_time = 3s;

caf::actor_system_config& configure(caf::actor_system_config& config) {
  // The default scheduler spins when idle. One thread is enough for actors that never block.
  config.set("scheduler.policy", caf::atom("sharing"));
  config.set("scheduler.max-threads", 1);
  return config;
}

}  // namespace

struct Run::System {
  explicit System(const SharedContext& context) : supervisor{spawn_supervisor(actors, context)} {}

  caf::actor_system_config config;
  caf::actor_system actors{configure(config)};
  SupervisorActor supervisor;
};

Run::Run(SharedContext context)
    : context_{std::move(context)}, system_{std::make_unique<System>(context_)} {}

Run::~Run() {
  const SteadyTime grace_ends = SteadyClock::now() + context_->roster->options().shutdown_grace;
  context_->enter(Context::Phase::ending);
  context_->halt.request_stop();
  caf::anon_send(system_->supervisor, Stop{grace_ends});
  context_->await(Context::Phase::quiet, grace_ends + settle_time);
  caf::anon_send_exit(system_->supervisor, caf::exit_reason::user_shutdown);

  // The system's destructor waits for every actor, and a stuck one may never end.
  std::promise<void> promise;
  const std::future<void> gone = promise.get_future();
  std::thread teardown{[system = std::move(system_), promise = std::move(promise)]() mutable {
    system->actors.await_all_actors_done();
    system->actors.clock().cancel_all();
    system.reset();
    promise.set_value();
  }};
  const bool stuck =
      std::ranges::any_of(context_->stuck, [](const auto& runners) { return *runners > 0; });
  if (gone.wait_for(stuck ? 250ms : 2000ms) == std::future_status::ready) {
    teardown.join();
  } else {
    teardown.detach();
  }
}

}  // namespace onceward::detail
