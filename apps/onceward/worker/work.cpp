#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <onceward/redact.hpp>
#include <onceward/wording.hpp>

#include "apps/onceward/commands/commands.hpp"
#include "apps/onceward/commands/retention.hpp"
#include "apps/onceward/terminal/log.hpp"
#include "apps/onceward/worker/footprint.hpp"
#include "apps/onceward/worker/listeners.hpp"
#include "apps/onceward/worker/shutdown.hpp"
#include "apps/onceward/worker/sources.hpp"
#include "apps/onceward/worker/tracing.hpp"

namespace onceward::cli {
namespace {

using namespace std::chrono_literals;

constexpr Duration first_reconnect_delay = 250ms;
constexpr Duration longest_reconnect_delay = 30s;

std::vector<Attach> make_handlers(const Settings& settings, const Shutdown& shutdown,
                                  const Log& log, const WatchBroker& watch) {
  const RelayOptions& relay = settings.config.relay;
  std::vector<Attach> handlers;
  handlers.reserve(settings.config.subscribers.size());
  for (const SubscriberConfig& each : settings.config.subscribers) {
    handlers.push_back(each.make_handler(
        {settings.database.kind, shutdown, each.options.timeout.value_or(relay.timeout),
         each.options.max_retry_delay.value_or(relay.max_retry_delay), each.name, log, watch}));
  }
  return handlers;
}

/// Repeats the steps of a worker's start while its database server is down.
struct Patience {
  any::Kind database;
  Shutdown shutdown;
  std::shared_ptr<LateStore> late_store;
  Log log;

  /// Gives false if the worker is told to stop before `step` has returned.
  bool until_up(const std::function<void()>& step) const {
    for (Duration delay = first_reconnect_delay;;
         delay = std::min(2 * delay, longest_reconnect_delay)) {
      try {
        step();
        return true;
      } catch (const Unavailable& error) {
        late_store->set(std::nullopt);
        if (database == any::Kind::sqlite) throw;
        log.warning(fmt::format("trying again in {}: {}", format_duration(delay), error.what()));
      } catch (...) {
        late_store->set(std::nullopt);
        throw;
      }
      if (shutdown.wait_for(delay)) return false;
    }
  }
};

void drain(AnyRelay& relay, const Shutdown& shutdown, const Log& log) {
  try {
    const Drained drained = relay.drain_once(shutdown.token());
    log.info(fmt::format("{} processed, {} to be retried, {} failed, {} snoozed", drained.processed,
                         drained.retried, drained.failed, drained.snoozed));
  } catch (const StoreError& error) {
    // It ends in the log, and a settle's error may quote a row.
    throw StoreError{redacted(error.what())};
  }
}

void check_has_work(const Config& config, const Listeners& listeners, const Sources& sources) {
  if (!config.subscribers.empty() || !sources.empty() || !listeners.empty()) return;
  throw InvalidInput{
      "work needs --config FILE with at least one [[subscriber]], or without --once a listener or "
      "a [[source]]; "
      "onceward work --help shows such a file"};
}

void serve(AnyRelay& relay, Listeners& listeners, const Sources& sources, const Shutdown& shutdown,
           const Log& log) {
  log.info("working until SIGTERM, SIGINT or SIGHUP");
  shutdown.wait();
  log.info("stopping");
  sources.request_stop();
  listeners.stop();
  const Stopped stopped = relay.stop();
  log.info(fmt::format("stopped, with {} abandoned", counted(stopped.abandoned, "handler")));
}

}  // namespace

void run_work(const Settings& settings, const WorkFlags& flags) {
  keep_footprint_small();
  raise_descriptor_limit();
  const Config& config = settings.config;
  const Shutdown shutdown;
  const Log log{make_log_sink(config.log)};
  Listeners listeners;
  const WatchBroker watch = std::bind_front(&Listeners::watch, &listeners);
  const std::vector<Attach> handlers = make_handlers(settings, shutdown, log, watch);
  Sources sources{flags.once ? std::vector<PrepareSource>{} : config.sources, log};
  check_retention(settings);

  RelayOptions options = config.relay;
  options.log_sink = log;
  const auto late_store = std::make_shared<LateStore>();
  if (!flags.once) listeners.start(settings, late_store, options.log_sink);
  check_has_work(config, listeners, sources);
  if (listeners.admin()) options.observer = listeners.admin()->observer();

  const Patience patience{settings.database.kind, shutdown, late_store, log};
  std::optional<any::Store> store;
  const auto open = [&] {
    store = settings.open(config.migrate);
    check_retention(*store, config);
  };
  if (flags.once) {
    open();
  } else if (!patience.until_up(open)) {
    return;
  }
  const Tracing tracing{log};
  any::Relay relay{*store, options};
  tracing.watch(relay);
  for (auto attach = handlers.begin(); const SubscriberConfig& each : config.subscribers) {
    (*attach++)(relay.on(each.name, each.tags, each.options));
  }
  if (listeners.admin() && !handlers.empty()) listeners.admin()->watch(relay);
  shutdown.allow(options.shutdown_grace + Shutdown::exit_margin);
  if (flags.once) {
    drain(relay, shutdown, log);
    store_retention(*store, config, log);
  } else if (patience.until_up([&] { start_with_retention(relay, *store, config, log); })) {
    late_store->set(store);
    sources.start(*store, watch);
    serve(relay, listeners, sources, shutdown, log);
  }
  shutdown.rethrow_failure();
}

}  // namespace onceward::cli
