#include <algorithm>
#include <onceward/http.hpp>

#include "bench/workloads/handlers.hpp"
#include "bench/workloads/load.hpp"
#include "bench/workloads/program.hpp"
#include "bench/workloads/workloads.hpp"

namespace onceward::bench {
namespace {

constexpr std::int64_t inbox_connections = 32;
/// With large payloads there are fewer connections, so as to stay within the inbox's memory.
constexpr std::size_t in_flight_bytes = std::size_t{48} << 20U;

Report report_of(const Run& run, Clock::duration elapsed, const Memory& memory) {
  const std::int64_t events = run.settings.events;
  return {.figures = {count("events", events),
                      per_second("events_per_s", events, elapsed),
                      {"peak_rss_mb", memory.peak_mb, 1}},
          .problems = audit_measured(run, events)};
}

}  // namespace

Report inbox(const Settings& settings, Target& target) {
  const Run run{settings, target, Ledger::create(1, settings.events)};
  const std::string token = make_secret();
  Program worker{settings,
                 "[inbox]\n" + toml_line("listen", "127.0.0.1:0") +
                     toml_line("token_env", Program::secret_env),
                 token};
  const auto fitting =
      static_cast<std::int64_t>(in_flight_bytes / settings.payload_bytes.value_or(1));
  Progress progress{"posting", settings.events};
  const Load load{
      .port = worker.port_of("inbox"),
      .connections = static_cast<int>(std::min(inbox_connections, fitting)),
      .requests = settings.events,
      .head =
          "POST /events HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n"
          "Authorization: Bearer " +
          token + "\r\n",
      .body = [&](std::int64_t n) {
        progress.show(n);
        const NewEvent event = make_sample(settings, n);
        return R"({"tag":")" + event.tag + R"(","payload":)" + event.payload + "}";
      }};

  const Clock::time_point began = Clock::now();
  send(load);
  const Clock::duration elapsed = Clock::now() - began;
  const Memory memory = worker.memory();
  worker.stop();

  // Delivering what was stored fills the ledger.
  measured_subscribers(run)->relay().drain_once();
  return report_of(run, elapsed, memory);
}

Report webhook(const Settings& settings, Target& target) {
  const Run run{settings, target, Ledger::create(1, settings.events)};
  preload(run);
  const auto receive = [ledger = run.ledger](const http::Request& request,
                                             const http::Reply& reply) {
    ledger->note(0, number_in(request.body));
    ++ledger->signals().handled;
    reply({.status = 204});
  };
  const std::size_t body_bytes = 2 * limits::payload_bytes;
  const http::Server endpoint{
      {},
      {.handle = receive,
       .limits = {.body_bytes = body_bytes, .in_flight_bytes = 16 * body_bytes}}};
  const std::string file = "[[subscriber]]\n" +
                           toml_line("name", subscriber_names(settings.workload)[0]) +
                           toml_line("type", "webhook") + toml_line("tags", Sample::tag) +
                           toml_line("url", "http://" + endpoint.endpoint().str()) +
                           toml_line("secret_env", Program::secret_env);

  Progress progress{"delivering", settings.events};
  const Clock::time_point began = Clock::now();
  Program worker{settings, file, make_secret()};
  const Clock::time_point ended = await_settled(run, settings.events, [&] {
    worker.check();
    progress.show(run.ledger->signals().handled);
  });
  const Memory memory = worker.memory();
  worker.stop();
  return report_of(run, ended - began, memory);
}

}  // namespace onceward::bench
