#include <poll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <onceward/redact.hpp>
#include <thread>

#include "apps/onceward/commands/commands.hpp"
#include "apps/onceward/commands/retention.hpp"
#include "apps/onceward/config/hello.hpp"
#include "apps/onceward/terminal/log.hpp"
#include "apps/onceward/terminal/output.hpp"
#include "apps/onceward/worker/footprint.hpp"
#include "apps/onceward/worker/listeners.hpp"
#include "apps/onceward/worker/shutdown.hpp"

namespace onceward::cli {
namespace {

attach::Streams standard_streams(const Shutdown& shutdown) {
  const auto read = [buffer = std::string(std::size_t{64} << 10U, '\0')]() mutable {
    for (;;) {
      const ssize_t got = ::read(STDIN_FILENO, buffer.data(), buffer.size());
      if (got >= 0) return std::string_view{buffer}.substr(0, static_cast<std::size_t>(got));
      if (errno != EINTR && errno != EAGAIN) return std::string_view{};
      pollfd input{.fd = STDIN_FILENO, .events = POLLIN, .revents = 0};
      ::poll(&input, 1, -1);
    }
  };
  const auto write = [shutdown](std::string_view text) {
    try {
      print(text);
      return true;
    } catch (const OutputFailed&) {
      shutdown.request();
      return false;
    }
  };
  return {read, write};
}

// The thread is left in its `read` when the program ends.
void listen_in_background(const attach::Client& client, const Shutdown& shutdown) {
  std::thread{[client, shutdown] {
    try {
      client.listen([&] { shutdown.request(); });
      shutdown.request();
    } catch (const std::exception&) {
      shutdown.fail(std::current_exception());
    }
  }}.detach();
}

/// A frozen engine could not notice that its client has gone. The signal must not come while the
/// program exits: it would cancel a stop that a tracer, such as a leak checker, is waiting for.
struct ThawedByClientsEnd {
  ThawedByClientsEnd() { ::prctl(PR_SET_PDEATHSIG, SIGCONT); }
  ThawedByClientsEnd(const ThawedByClientsEnd&) = delete;
  ThawedByClientsEnd& operator=(const ThawedByClientsEnd&) = delete;
  ~ThawedByClientsEnd() { ::prctl(PR_SET_PDEATHSIG, 0); }
};

std::string_view protocol_name(any::Kind kind) {
  return std::to_array({"sqlite", "postgres", "d1"}).at(static_cast<std::size_t>(kind));
}

void serve_client(const attach::Client& client, const attach::Hello& hello,
                  const Shutdown& shutdown) {
  const auto [settings, of_handlers] = read_client_settings(hello);
  const Config& config = settings.config;
  check_retention(settings);
  RelayOptions options = config.relay;
  const Log log{make_log_sink(config.log)};
  options.log_sink = log;
  const auto late_store = std::make_shared<LateStore>();

  // Nothing is claimed yet, so a stop need not wait long for a database that does not answer.
  shutdown.allow(std::chrono::seconds{2});
  listen_in_background(client, shutdown);
  any::Store store = settings.open(config.migrate);
  check_retention(store, config);
  Listeners listeners;
  late_store->set(store);
  if (!hello.drain) listeners.start(settings, late_store, options.log_sink);
  if (listeners.admin()) options.observer = listeners.admin()->observer();
  any::Relay relay{store, options};
  client.subscribe(relay, hello, of_handlers);
  if (listeners.admin() && !of_handlers.empty()) listeners.admin()->watch(relay);

  shutdown.allow(options.shutdown_grace + Shutdown::exit_margin);
  if (!hello.drain) start_with_retention(relay, store, config, log);
  client.say_ready(relay, protocol_name(settings.database.kind));
  if (hello.drain) {
    const Drained drained = relay.drain_once(shutdown.token());
    shutdown.rethrow_failure();
    store_retention(store, config, log);
    return client.say_drained(drained);
  }
  shutdown.wait();
  relay.request_stop();
  listeners.stop();
  const Stopped stopped = relay.stop();
  shutdown.rethrow_failure();
  client.say_stopped(stopped);
}

}  // namespace

void run_attach() {
  keep_footprint_small();
  raise_descriptor_limit();
  const ThawedByClientsEnd thawed;
  const Shutdown shutdown;
  const attach::Client client{standard_streams(shutdown)};
  try {
    if (const auto hello = client.await_hello()) serve_client(client, *hello, shutdown);
  } catch (const StoreError& error) {
    // It may end in a log, and a settle's error may quote a row.
    const std::string text = redacted(error.what());
    client.say_error(text);
    throw StoreError{text};
  } catch (const std::exception& error) {
    client.say_error(error.what());
    throw;
  }
}

}  // namespace onceward::cli
