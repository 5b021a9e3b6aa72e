#include "actors/common/context.hpp"

#include "runtime/base/bytes.hpp"
#include "runtime/base/log_queue.hpp"

namespace onceward::detail {
namespace {

WorkerRecord first_record(const RelayConfig& config, const Env& env) {
  constexpr std::size_t identity_bytes = 8;
  WorkerRecord record{env.this_process()};
  for (const Subscriber& each : config.subscribers()) {
    const std::string hash = sha256(each.options.identity.value_or(record.process.program));
    record.duties.push_back({.subscriber = each.name,
                             .tags = each.tags(),
                             .identity = to_hex(hash.substr(0, identity_bytes)),
                             .flow = flow_settings_of(each.options)});
  }
  return record;
}

}  // namespace

Context::Context(std::shared_ptr<const RelayConfig> relay_config, SharedEnv shared_env,
                 Mode run_mode)
    : config{std::move(relay_config)},
      env{std::move(shared_env)},
      mode{run_mode},
      status{*env, config->log(), mode},
      reporter{config, env},
      fences{env->random_bits()},
      presence{std::make_shared<Presence>(env->new_event_id(), first_record(*config, *env))} {
  for (const Subscriber& subscriber : config->subscribers()) {
    subscribers.emplace_back().capacity = capacity_of(subscriber, config->tuning());
  }
}

void Context::finish_reports(SteadyTime deadline) {
  reporter.observer().close(deadline);
  ThreadPool& log = config->log().queue().thread();
  log.flush(deadline);
  log.release();
}

std::size_t Context::stuck() const {
  std::size_t runners = 0;
  for (const PerSubscriber& each : subscribers) runners += *each.stuck;
  return runners;
}

bool Context::stalled(std::size_t subscriber) const {
  const PerSubscriber& own = subscribers[subscriber];
  return *own.stuck >= own.capacity.stuck_limit || *own.overdue_bytes >= bounds::overdue_bytes;
}

Health Context::health() const {
  Health health{.running = status.phase() == Phase::running,
                .store_error = status.store_error(),
                .restarts = restarts,
                .fault = status.fault(),
                .dropped_log_records = config->log().queue().dropped(),
                .dropped_observations = reporter.observer().dropped()};
  for (std::size_t at = 0; at < subscribers.size(); ++at) {
    if (stalled(at)) health.stalled.push_back(config->subscribers()[at].name);
  }
  for (const WorkerRecord::Duty& duty : presence->record().duties) {
    for (const Stall& stall : duty.stalls) health.stalled_events[duty.subscriber] += stall.events;
  }
  return health;
}

}  // namespace onceward::detail
