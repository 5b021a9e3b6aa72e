// A process for the tests to kill, freeze and race.
//
//   fault_worker DATABASE COMMAND [NAME=VALUE]...
//
// Commands:
//   work     runs the subscriber `ledger` until SIGTERM
//   drain    the same with `drain_once`
//   append   appends one event, with `delay`
//   change   writes an effect and appends an event in one transaction
//   once     writes an effect under `once`
//   rebuild  rebuilds the subscriber `ledger`
//   fork     forks, and makes ids and appends on both sides
//
// For `work` and `drain`:
//   kind=sets|adds|calls|calls_async, timeout, lease, retry_delay, grace, cleanup, max_attempts
//   audit=yes    adds a second subscriber, which writes nothing
//   mourn=yes    writes the effect `undo PAYLOAD` for a dead letter, and subscribes to their events
//   flaky=N      fails the first attempt at each payload that is a multiple of N
//   ahead=D      stops the store's clock that far in the future, so that leases have expired
//
// One fault:
//   fault=kill|abort|freeze|hang|pause|linger
//                `pause` waits for SIGUSR1; `linger` waits for the handler's stop token and throws
//   at=PLACE     a failpoint, `open`, `call` (as the handler starts) or `effect` (after its write)
//   only=PAYLOAD for `call` and `effect`
//   every=yes    not only the first time

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <onceward/rebuild.hpp>
#include <onceward/testing.hpp>
#include <optional>
#include <stdexcept>
#include <string>
#include <tuple>
#include <vector>

#include "effects.hpp"
#include "tests/support/waiting.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;

void say(const std::string& word, const std::string& rest = {}) {
  std::printf("%s %s\n", word.c_str(), rest.c_str());
  std::fflush(stdout);
}

sigset_t only(int signal) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  return set;
}

void await_signal(int signal) {
  const sigset_t set = only(signal);
  sigwait(&set, &signal);
}

Timestamp now() { return std::chrono::floor<Duration>(std::chrono::system_clock::now()); }

struct Settings {
  std::string database;
  std::map<std::string, std::string> values{};

  [[nodiscard]] std::string text(const std::string& name) const {
    return values.contains(name) ? values.at(name) : "";
  }

  [[nodiscard]] int number(const std::string& name, int otherwise) const {
    return values.contains(name) ? std::stoi(values.at(name)) : otherwise;
  }

  [[nodiscard]] Duration duration(const std::string& name, Duration otherwise) const {
    return values.contains(name) ? parse_duration(values.at(name)) : otherwise;
  }

  [[nodiscard]] StoreKind store() const {
    return database.starts_with("postgres") ? StoreKind::postgres : StoreKind::sqlite;
  }

  [[nodiscard]] Kind kind() const {
    for (const Kind each : {Kind::sets, Kind::calls, Kind::calls_async}) {
      if (text("kind") == to_string(each)) return each;
    }
    return Kind::adds;
  }
};

void reach(const Settings& settings, const std::string& place, const Delivery* delivery = nullptr) {
  static std::atomic<bool> struck = false;
  if (place != settings.text("at")) return;
  if (settings.values.contains("only") && delivery != nullptr &&
      delivery->event().payload != settings.text("only")) {
    return;
  }
  if (struck.exchange(true) && !settings.values.contains("every")) return;

  const std::string fault = settings.text("fault");
  say(fault);
  if (fault == "kill") std::raise(SIGKILL);
  if (fault == "abort") std::abort();
  if (fault == "freeze") std::raise(SIGSTOP);
  if (fault == "pause") await_signal(SIGUSR1);
  if (fault == "hang") await_signal(SIGUSR2);
  if (fault == "linger" && delivery != nullptr) {
    wait_for_stop(delivery->stop_token());
    throw std::runtime_error{"interrupted"};
  }
}

void arm(testing::Failpoints& failpoints, const Settings& settings) {
  const std::map<std::string, Failpoint> points{
      {"before_commit", Failpoint::before_commit},
      {"after_commit", Failpoint::after_commit},
      {"before_subscribe", Failpoint::before_subscribe},
      {"after_subscribe", Failpoint::after_subscribe},
      {"before_claim", Failpoint::before_claim},
      {"after_claim", Failpoint::after_claim},
      {"before_dispatch", Failpoint::before_dispatch},
      {"before_handler", Failpoint::before_handler},
      {"before_effect_commit", Failpoint::before_effect_commit},
      {"after_effect_commit", Failpoint::after_effect_commit},
      {"before_settle", Failpoint::before_settle},
      {"after_settle", Failpoint::after_settle},
      {"before_cleanup", Failpoint::before_cleanup},
      {"after_cleanup", Failpoint::after_cleanup}};
  if (const auto point = points.find(settings.text("at")); point != points.end()) {
    failpoints.on(point->second, [settings] { reach(settings, settings.text("at")); });
  }
}

Relay make_relay(const Store& store, const Settings& settings) {
  RelayOptions options = quick_options();
  options.timeout = settings.duration("timeout", options.timeout);
  options.lease = settings.duration("lease", 2 * options.timeout);
  options.max_attempts = settings.number("max_attempts", options.max_attempts);
  options.retry_delay = settings.duration("retry_delay", options.retry_delay);
  options.max_retry_delay = settings.duration("retry_delay", options.max_retry_delay);
  options.shutdown_grace = settings.duration("grace", options.shutdown_grace);
  options.cleanup_interval = settings.duration("cleanup", options.cleanup_interval);

  const auto before = [settings](const Delivery& delivery) {
    say("call", delivery.idempotency_key());
    reach(settings, "call", &delivery);
  };
  const auto after = [settings](const Delivery& delivery, Transaction&) {
    reach(settings, "effect", &delivery);
    const int flaky = settings.number("flaky", 0);
    const Event& event = delivery.event();
    if (flaky != 0 && event.attempt == 1 && std::stoi(event.payload) % flaky == 0) {
      throw std::runtime_error{"the first attempt fails"};
    }
  };
  Relay relay{store, options};
  const auto ledger = subscribe_ledger(relay, settings.store(), settings.kind(), {before, after});
  if (settings.values.contains("mourn")) {
    const SubscriberOptions patient{.max_attempts = unlimited};
    ledger.on_dead(
        [settings](const Event& event, const DeadLetter&, Transaction& tx) {
          write_effect(settings.store(), tx, "undo " + event.payload);
        },
        patient);
    relay.on<DeadLetter>("alerts", patient).calls([](const DeadLetter&) {});
  }
  if (settings.values.contains("audit")) relay.on("audit", {order_tag}).calls([](const Event&) {});
  return relay;
}

void append_many(const Settings& settings) {
  constexpr int events = 100;
  // Made at once, so that both sides of a fork make theirs in the same millisecond.
  std::vector<EventId> ids(events);
  for (EventId& id : ids) id = EventId::generate();
  open_store(settings.store(), settings.database).transact([&](Transaction& tx) {
    for (const EventId id : ids) tx.append({order_tag, "0", {.id = id}});
  });
}

int append_on_both_sides_of_a_fork(const Settings& settings) {
  append_many(settings);
  std::ignore = EventId::generate();
  const pid_t child = fork();
  append_many(settings);
  if (child == 0) _exit(0);
  int status = 1;
  waitpid(child, &status, 0);
  return status == 0 ? 0 : 1;
}

int run_command(const std::string& command, const Settings& settings) {
  say("clock", std::to_string(now().time_since_epoch().count()));
  reach(settings, "open");
  if (command == "fork") return append_on_both_sides_of_a_fork(settings);

  Store store = open_store(settings.store(), settings.database);
  say("opened");
  testing::Failpoints failpoints{store};
  arm(failpoints, settings);
  std::optional<testing::ManualClock> clock;
  if (settings.values.contains("ahead"))
    clock.emplace(store, now() + settings.duration("ahead", 0s));

  const NewEvent event{order_tag, "1", {.delay = settings.duration("delay", 0s)}};
  const auto write = [&](Transaction& tx) {
    write_effect(settings.store(), tx, "written");
    reach(settings, "effect");
  };
  if (command == "work") {
    Relay relay = make_relay(store, settings);
    relay.start();
    await_signal(SIGTERM);
    say("abandoned", std::to_string(relay.stop().abandoned));
  } else if (command == "drain") {
    make_relay(store, settings).drain_once();
  } else if (command == "append") {
    store.transact([&](Transaction& tx) { tx.append(event); });
  } else if (command == "change") {
    store.transact([&](Transaction& tx) {
      tx.append(event);
      write(tx);
    });
  } else if (command == "once") {
    say("verdict", std::string{to_string(store.once("shop.inbox", "message-1", write))});
  } else if (command == "rebuild") {
    rebuild(store, "ledger", [&](Transaction& tx) {
      sql(settings.store(), tx, "DELETE FROM effects");
      reach(settings, "effect");
    });
  } else {
    throw std::invalid_argument{"unknown command " + command};
  }
  return 0;
}

}  // namespace
}  // namespace onceward::test

int main(int argc, char** argv) try {
  using namespace onceward::test;
  for (const int signal : {SIGTERM, SIGUSR1, SIGUSR2}) {
    const sigset_t set = only(signal);
    pthread_sigmask(SIG_BLOCK, &set, nullptr);
  }
  const rlimit no_core_file{0, 0};
  setrlimit(RLIMIT_CORE, &no_core_file);

  const std::vector<std::string> arguments{argv, argv + argc};
  Settings settings{arguments.at(1)};
  for (std::size_t index = 3; index < arguments.size(); ++index) {
    const std::size_t equals = arguments[index].find('=');
    settings.values[arguments[index].substr(0, equals)] = arguments[index].substr(equals + 1);
  }
  return run_command(arguments.at(2), settings);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
