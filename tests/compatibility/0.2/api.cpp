// Usage: api SQLITE_FILE    (new)
//
// Uses the names that release 0.2 added. It must go on compiling and passing as it is.

#include <future>
#include <iostream>
#include <onceward/admin.hpp>
#include <onceward/any.hpp>
#include <onceward/doctor.hpp>
#include <onceward/inbox.hpp>
#include <onceward/kafka.hpp>
#include <onceward/nats.hpp>
#include <onceward/rebuild.hpp>
#include <onceward/sqlite.hpp>
#include <onceward/testing.hpp>
#include <onceward/trace.hpp>
#include <onceward/webhook.hpp>
#include <source_location>

namespace {

using namespace onceward;
using namespace std::chrono_literals;

struct Shipped {
  static constexpr std::string_view tag = "Shipped";
  int parcel = 0;
  std::optional<std::string> note{};
};
ONCEWARD_EVENT(Shipped, parcel, note)

static_assert(std::derived_from<PauseSubscriber, Error> &&
              std::derived_from<UnfitDatabase, StoreError>);

void check(bool holds, std::source_location where = std::source_location::current()) {
  if (!holds) throw std::logic_error{"line " + std::to_string(where.line())};
}

void values() {
  using enum Finding::Kind;
  std::string names;
  for (const auto kind : {misdated, damaged, stalled, write_locked, shared_name, retention_differs,
                          held, timers_overdue}) {
    names += std::string{to_string(kind)} + " ";
  }
  check(names ==
        "misdated damaged stalled write_locked shared_name retention_differs held timers_overdue ");
  check(parse_rate("5/1s") == Rate{5, 1s} && format_rate("6/1m") == "6/1m");
  const RetryAfter busy{1s, "busy", Hold::group, 2s};
  check(busy.hold() == Hold::group && busy.hold_for() == 2s);
  check(to_text({.level = LogLevel::info, .message = "m", .fields = {{"n", 1}}}).ends_with("n=1"));
  check(any::kind_of("postgres://") == any::Kind::postgres &&
        !any::migration_sql(any::Kind::sqlite).empty());
}

void handlers(const std::string& file) {
  sqlite::Store store = sqlite::open(file);
  store.set_retention({.keep = {"Shipped"}});
  store.around([](std::span<NewEvent> events, const Next& next) {
    for (NewEvent& event : events) event.options.headers.emplace("tenant", "acme");
    next();
  });
  sqlite::Relay relay{store,
                      {.start = Start::now,
                       .log_sink = [](const LogRecord& /*record*/) {},
                       .inherit_headers = {"tenant"}}};
  std::atomic<int> successes = 0;
  relay.around([&](const auto& attempt, const Next& next) {
    check(attempt.event().group == "acme" && !attempt.subscriber().empty());
    if (!attempt.is_commit()) {
      attempt.set_header("seen", "yes");
      attempt.on_end([&](const AttemptEnd& end) {
        if (end.outcome == AttemptEnd::Outcome::succeeded) ++successes;
      });
    }
    next();
  });
  const auto nothing = [](const auto&... /*anything*/) {};
  relay
      .on<Shipped>("track", {.start = Start::beginning,
                             .formerly = "trace",
                             .max_running = 8,
                             .rate = "3000/1m",
                             .group_max_running = 2,
                             .group_rate = "60/1s",
                             .breaker_failures = 20,
                             .breaker_wait = 30s})
      .adds(nothing);
  relay.on<Shipped>("notify").calls_async([&](const Shipped& /*event*/, sqlite::Pending pending) {
    check(!pending.stopping().stop_requested());
    pending.commit(nothing);
  });
  std::string error;
  relay.on<Shipped>("book")
      .calls([](const Shipped& /*event*/) { throw PermanentError{"no courier"}; })
      .on_dead([&](const Shipped& /*event*/, const DeadLetter& failure, auto& /*tx*/) {
        error = failure.error;
      });
  DeadLetter told;
  relay.on<DeadLetter>("page").calls([&](const DeadLetter& letter) { told = letter; });

  SQLite::Database db{file, SQLite::OPEN_READWRITE, 5000};
  db.exec("BEGIN IMMEDIATE");
  auto tx = store.join(db);
  const EventId id = tx.append(Shipped{1}, {.group = "acme"});
  db.exec("COMMIT");
  tx.committed();
  testing::drain(relay);
  check(successes >= 3 && error == "no courier");
  check(told.event_id == id && told.tag == "Shipped" && told.subscriber == "book" &&
        told.attempts == 1);

  const Rebuilt rebuilt = rebuild(store, "track", nothing, {.partial = false});
  check(rebuilt.events == 1 && rebuilt.discarded == 0 && !rebuilt.gone_until);
  store.stop_keeping();

  relay.start();
  const Health health = relay.health();
  check(!health.fault && health.stalled_events.empty() &&
        health.dropped_log_records + health.dropped_observations == 0);
  std::promise<void> stopped;
  relay.request_stop([&](Stopped /*how*/) { stopped.set_value(); });
  stopped.get_future().wait();
}

void operations(const any::Store& store) {
  Operations operations{store};
  operations.subscribe("mail", {"note", "other"});
  const auto append = [&](const AppendOptions& options) {
    return store.transact([&](any::Transaction& tx) { return tx.append({"note", "{}", options}); });
  };
  append({.delay = 1h, .group = "g", .timer = "remind", .max_delay = 2h});
  const Timer timer = operations.timers({.limit = 1}).timers.at(0);
  check(timer.name == "remind" && timer.tag == "note" && timer.group == "g" && !timer.key &&
        timer.due_at > timer.created_at);
  check(store.cancel("remind") && !store.transact([](auto& tx) { return tx.cancel("remind"); }));

  const EventId id = append({.delay = 1h, .group = "g"});
  const Explanation why = operations.why(id, "mail").at(0);
  check(why.subscriber == "mail" && to_string(why.reason) == "delayed" && why.until &&
        !why.blocked_by);
  check(operations.hasten({.group = "g"}) == 1 && operations.withdraw({.ids = {id}}) == 1);
  append({.key = "k"});
  const Erased erased = operations.erase({.key = "k"});
  check(erased.rows == 1 && erased.timers == 0 && !erased.outrun);

  const Limits limits{.all = {.max_running = 2},
                      .each_group = {.rate = "5/1s"},
                      .groups = {{"g", {.max_running = 1}}}};
  operations.limit("mail", limits);
  const LimitsInForce now = operations.limits("mail");
  check(now.overrides == limits && now.in_force.all == limits.all && now.configured == Limits{});
  operations.clear_limits("mail", "g");
  check(operations.unsubscribe("mail", {"other"}) == 0 && mend(store).empty());
}

void connectors(const any::Store& store) {
  any::Relay relay{store, {.start = Start::now}};
  const admin::Admin admin{store, {.token = "a-token-of-the-test", .hosts = {"ops.example.com"}}};
  admin.watch(relay);
  const inbox::Inbox inbox{store,
                           {.sources = {{.name = "shop",
                                         .type = inbox::Source::Type::token,
                                         .secrets = {"a-secret"},
                                         .dedup = inbox::Source::Dedup::id}},
                            .observer = admin.inbox_observer({"shop"})}};
  const http::Server server{http::Endpoint::parse("127.0.0.1:0"), inbox.service()};
  const webhook::Sender sender{{.url = "http://" + server.endpoint().str() + "/hooks/shop",
                                .token = "a-secret",
                                .format = webhook::Format::standard}};
  relay.on("send", {"out"}).calls_async(sender);
  any::adds_sql(relay.on("keep", {"shop.*"}, {.shared_commit = true}),
                {{"INSERT INTO kept VALUES (?1)", [](const Event& event) {
                    return std::vector<std::optional<std::string>>{event.tag};
                  }}});
  store.transact([](any::Transaction& tx) {
    any::execute(tx, "CREATE TABLE kept (tag TEXT CHECK (tag = 'shop.out'))");
    tx.append({"out", "{}"});
  });
  check(testing::drain(relay).processed == 2);
  check(admin.metrics().find("onceward_") != std::string::npos);
  check(inbox.receive("shop", {.method = "POST", .body = "{}"}).status == 401);

  validate(kafka::Options{.brokers = "127.0.0.1:9092",
                          .topic = "events.{tag}",
                          .format = kafka::Format::cloudevents,
                          .properties = {{"compression.type", "zstd"}}});
  validate(kafka::SourceOptions{
      .name = "log", .brokers = "127.0.0.1:9092", .topics = {"orders"}, .group = "shop"});
  validate(nats::Options{.url = "nats://127.0.0.1:4222",
                         .subject = "events.{tag}",
                         .security = {.user = "u", .password = "p"}});
  validate(nats::SourceOptions{.name = "bus",
                               .url = "nats://127.0.0.1:4222",
                               .stream = "ORDERS",
                               .consumer = "shop",
                               .start = Start::now});
  static_assert(std::constructible_from<kafka::Publisher, kafka::Options> &&
                std::constructible_from<nats::Publisher, nats::Options> &&
                std::constructible_from<kafka::Source, AnyStore, kafka::SourceOptions> &&
                std::constructible_from<nats::Source, AnyStore, nats::SourceOptions> &&
                std::constructible_from<trace::Exporter, trace::ExporterOptions> &&
                std::derived_from<trace::Exporter, trace::Tracer> &&
                std::invocable<trace::Attempts, AnyAttempt, Next> &&
                std::invocable<trace::Appends, std::span<NewEvent>, Next>);
  const std::string parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
  check(trace::Context::from({{"traceparent", parent}})->traceparent() == parent);
}

}  // namespace

int main(int argc, char** argv) try {
  check(argc == 2);
  const std::string file = argv[1];
  values();
  handlers(file);
  operations(any::open(file + "-operations"));
  connectors(any::open(file + "-connectors", {.migrate = Migrate::automatically}));
  std::cout << "ok\n";
} catch (const std::exception& error) {
  std::cerr << "failed: " << error.what() << '\n';
  return 1;
}
