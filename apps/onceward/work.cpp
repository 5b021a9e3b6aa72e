#include <algorithm>
#include <chrono>
#include <thread>

#include "admin/admin.hpp"
#include "commands.hpp"
#include "database.hpp"
#include "inbox/inbox.hpp"
#include "listeners.hpp"
#include "log.hpp"
#include "message.hpp"
#include "printer.hpp"
#include "retention.hpp"
#include "shutdown.hpp"
#include "webhook/sender.hpp"

namespace onceward::cli {
namespace {

using namespace std::chrono_literals;

constexpr Duration first_reconnect_delay = 250ms;
constexpr Duration longest_reconnect_delay = 30s;
/// Well above the few seconds that a relay may take after its grace period.
constexpr Duration exit_margin = 20s;

/// Makes the handler for each type of subscriber.
struct HandlerMaker {
  Engine engine;
  std::shared_ptr<Printer> printer;
  Duration max_retry_delay{};

  std::variant<Calls, Adds> operator()(const StdoutConfig& /*config*/) const {
    return Calls{[shared = printer](const Delivery& delivery) {
      shared->deliver(delivery.event(), delivery.stop_token());
    }};
  }

  std::variant<Calls, Adds> operator()(const SqlConfig& config) const {
    Adds statements;
    for (const Placed<std::string>& sql : config.statements) {
      located(sql.place, [&] { statements.emplace_back(sql.value, engine); });
    }
    return statements;
  }

  std::variant<Calls, Adds> operator()(const WebhookConfig& config) const {
    const auto sender = std::make_shared<webhook::Sender>(config, max_retry_delay);
    return Calls{[sender](const Delivery& delivery) { sender->deliver(delivery); }};
  }
};

std::vector<Subscriber> make_subscribers(const Config& config, HandlerMaker maker) {
  std::vector<Subscriber> subscribers;
  subscribers.reserve(config.subscribers.size());
  for (const SubscriberConfig& each : config.subscribers) {
    maker.max_retry_delay = each.options.max_retry_delay.value_or(config.relay.max_retry_delay);
    subscribers.push_back({each.name, each.tags, each.options, std::visit(maker, each.type)});
  }
  return subscribers;
}

std::unique_ptr<Database> open_for_work(const Settings& settings) {
  auto database = open_database(settings.address, migration_of(settings.config));
  store_retention(database->store(), settings.config);
  return database;
}

std::unique_ptr<Database> open_when_up(const Settings& settings, const LateDatabase& late,
                                       spdlog::logger& log) {
  for (Duration delay = first_reconnect_delay;;
       delay = std::min(2 * delay, longest_reconnect_delay)) {
    try {
      return open_for_work(settings);
    } catch (const Unavailable& error) {
      if (settings.address.engine == Engine::sqlite) throw;
      late.set(nullptr);
      log.warn("trying again in {}: {}", format_duration(delay), error.what());
    }
    std::this_thread::sleep_for(delay);
  }
}

void drain(AnyRelay& relay, const Shutdown& shutdown, spdlog::logger& log) {
  const Drained drained = relay.drain_once(shutdown.token());
  log.info("{} processed, {} to be retried, {} failed, {} snoozed", drained.processed,
           drained.retried, drained.failed, drained.snoozed);
}

void check_has_work(const Config& config, const Listeners& listeners) {
  if (!config.subscribers.empty() || !listeners.empty()) return;
  throw InvalidInput{
      "work needs --config FILE with at least one [[subscriber]], or without --once a listener; "
      "onceward work --help shows such a file"};
}

void serve(const Config& config, AnyRelay& relay, Listeners& listeners, const Shutdown& shutdown,
           spdlog::logger& log) {
  if (!config.subscribers.empty()) relay.start();
  log.info("working until SIGTERM or SIGINT");
  shutdown.wait();
  log.info("stopping");
  listeners.stop();
  const Stopped stopped = relay.stop();
  log.info("stopped, with {} abandoned", counted(stopped.abandoned, "handler"));
}

}  // namespace

void run_work(const Settings& settings, const WorkFlags& flags) {
  const Config& config = settings.config;
  const Shutdown shutdown;
  const auto printer = std::make_shared<Printer>(shutdown);
  const auto subscribers = make_subscribers(config, {settings.address.engine, printer});
  check_retention(settings);

  RelayOptions options = config.relay;
  options.logger = make_logger(config.log);
  spdlog::logger& log = *options.logger;
  const LateDatabase late_database;
  Listeners listeners{options.logger};
  if (config.inbox && !flags.once) {
    listeners.add("inbox", config.inbox->listener.listen.value,
                  inbox::make_service(*config.inbox, late_database, options.logger));
  }
  std::optional<admin::Admin> admin;
  if (config.admin && !flags.once) {
    admin.emplace(settings, late_database);
    options.observer = admin->observer();
    listeners.add("admin", config.admin->listener.listen.value, admin->service());
  }
  check_has_work(config, listeners);
  listeners.start();

  const std::shared_ptr<Database> database =
      flags.once ? open_for_work(settings) : open_when_up(settings, late_database, log);
  const auto relay = std::make_shared<AnyRelay>(database->relay(options, subscribers));
  if (admin) admin->watch(relay);
  shutdown.allow(options.shutdown_grace + exit_margin);
  late_database.set(database);
  if (flags.once) {
    drain(*relay, shutdown, log);
  } else {
    serve(config, *relay, listeners, shutdown, log);
  }
  printer->check();
}

}  // namespace onceward::cli
