// Usage: api SQLITE_FILE POSTGRES_URL D1_ADDRESS    (all empty)
//
// Uses every public name of release 0.1. It must go on compiling and passing as it is.

#include <atomic>
#include <iostream>
#include <onceward/d1.hpp>
#include <onceward/doctor.hpp>
#include <onceward/operations.hpp>
#include <onceward/postgres.hpp>
#include <onceward/sqlite.hpp>
#include <onceward/testing.hpp>
#include <source_location>
#include <unordered_set>

namespace {

using namespace onceward;
using namespace std::chrono_literals;

struct Ping {
  static constexpr std::string_view tag = "Ping";
  int n = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Ping, n)

static_assert(TypedEvent<Ping>);
static_assert(limits::payload_bytes >= 26'214'400 && limits::headers_bytes >= 65'536 &&
              limits::json_nesting >= 512 && limits::name_bytes >= 255 &&
              limits::error_bytes >= 4096 && limits::duration >= 876'000h);
static_assert(d1::limits::event_bytes >= 1'900'000 && d1::limits::value_bytes >= 2'000'000 &&
              d1::limits::sql_bytes >= 100'000 && d1::limits::parameters >= 100);
static_assert(PageRequest::most_rows >= 10'000 && Activity::most_steps >= 1000);

template <class Base, class... Kinds>
constexpr bool catches = (std::derived_from<Kinds, Base> && ...);
static_assert(catches<std::runtime_error, Error> && catches<InvalidInput, Conflict, NotFound> &&
              catches<Error, InvalidInput, StoreError, PermanentError, RetryAfter, Snooze> &&
              catches<StoreError, Unavailable, Contention, CommitUnknown, SchemaBehind> &&
              catches<PermanentError, Undecodable>);

void check(bool holds, std::source_location where = std::source_location::current()) {
  if (!holds) throw std::logic_error{"line " + std::to_string(where.line())};
}

template <class... Values>
std::string names(Values... values) {
  return ((std::string{to_string(values)} + " ") + ...);
}

void enumerations() {
  using enum Finding::Kind;
  using Outcome = Observation::Outcome;
  check(names(schema_behind, durability_off, dead_letters, blocked_key, no_worker, no_subscription,
              failing, paused, long_transaction, cleanup_overdue, large_tables) ==
        "schema_behind durability_off dead_letters blocked_key no_worker no_subscription failing "
        "paused long_transaction cleanup_overdue large_tables ");
  check(names(Outcome::processed, Outcome::retried, Outcome::dead, Outcome::snoozed,
              Outcome::put_off,
              Outcome::expired) == "processed retried dead snoozed put_off expired ");
  check(names(Verdict::applied, Verdict::duplicate, Verdict::stale, Verdict::conflict,
              Verdict::invalid_id) == "applied duplicate stale conflict invalid_id ");
  check(names(RowState::pending, RowState::running, RowState::processed, RowState::failed) ==
        "pending running processed failed ");
  check(names(SubscriberState::paused, SubscriberState::stalled, SubscriberState::failing,
              SubscriberState::working,
              SubscriberState::idle) == "paused stalled failing working idle ");
}

void values() {
  check(parse_duration(format_duration(90s)) == 90s);
  const EventId id = EventId::generate();
  check(EventId::parse(id.str()) == EventId{EventId::Bytes{id.bytes()}} && EventId{} < id);
  check(std::unordered_set{id, id, EventId{}}.size() == 2);
  const NewEvent raw = encode(
      Ping{1}, {.key = "k", .delay = 1s, .headers = {{"a", "b"}}, .operation_id = "o", .id = id});
  validate({.tag = raw.tag, .payload = raw.payload, .options = raw.options});
  const Event event{.id = id,
                    .tag = "Ping",
                    .payload = raw.payload,
                    .key = "k",
                    .headers = Headers{},
                    .created_at = Timestamp{},
                    .attempt = 1};
  check(decode<Ping>(event).n == 1 && testing::make_event(raw).payload == event.payload);
  validate(RelayOptions{});
  check(content_hash("s", "1.0", "t") == content_hash("s", "1", "t"));
  check(RetryAfter{1s, "busy"}.delay() == Snooze{1s}.delay() && Conflict{"m", 2}.index() == 2);
  const SchemaBehind behind{1, 2};
  check(behind.version() < behind.needed() && doctor(behind).at_risk());
}

void idempotency(const auto& tools, const std::string& name) {
  const auto nothing = [](auto& /*tx*/) {};
  check(tools.once("billing.import", name, nothing) == Verdict::applied);
  const Result<Version> written = tools.at_version(name, Version{0}, nothing);
  check(written.verdict == Verdict::applied && written.message.empty());
  check(tools.if_newer("search", name, Version{3}, nothing).value == Version{3});
  const std::string uuid = EventId::generate().str();
  const ClientKey key{.scope = name, .key = uuid};
  check(tools.create(key, "body", [](auto& /*tx*/) { return "made"; }).value == "made");
  const auto answer = [](auto& /*tx*/) { return Response{.status = 201, .body = "made"}; };
  check(tools.respond(key, "POST /", answer).value == Response{201, "made"});
}

template <class Driver>
void subscribe_in_every_way(Relay<Driver>& relay) {
  using Tx = Transaction<Driver>;
  using Pings = std::span<const Ping>;
  const SubscriberOptions options{.timeout = 1min,
                                  .lease = 2min,
                                  .max_attempts = 1,
                                  .retry_delay = 1s,
                                  .max_retry_delay = 1h,
                                  .concurrency = 1,
                                  .max_batch = 10,
                                  .shared_commit = true};
  check(options != SubscriberOptions{});
  relay.template on<Ping>("sets", options).sets([](const Ping&, Tx&) {});
  relay.template on<Ping>("adds").adds([](const Ping&, Tx&, const Delivery& delivery) {
    check(delivery.subscriber() == "adds" && delivery.event().tag == "Ping" &&
          !delivery.stop_token().stop_requested() && !delivery.idempotency_key().empty());
  });
  relay.template on<Ping>("calls").calls(
      [](const Ping&, Call<Driver>& call) { check(call.commit([](Tx&) {}) == Verdict::applied); });
  relay.template on<Ping>("sets_batch").sets_batch([](Pings, Tx&) {});
  relay.template on<Ping>("adds_batch").adds_batch([](Pings, Tx&, std::span<const Delivery>) {});
  relay.template on<Ping>("calls_batch").calls_batch([](Pings, std::span<Call<Driver>>) {});
  relay.on("raw", {"raw.*"}, options).calls([](const Event&) { throw PermanentError{"no"}; });
}

template <class Driver>
void deliver(const Store<Driver>& store, Relay<Driver>& relay) {
  bool committed = false;
  store.transact([&](Transaction<Driver>& tx) {
    AnyTransaction& any = tx;
    any.append(Ping{1}, {.key = "k"});
    const std::vector<NewEvent> events{{"raw.a", "1", {.key = "k"}}};
    const Appended first = tx.transact([&](auto& inner) { return inner.append_all(events); }).at(0);
    check(!first.duplicate && first.id != EventId{});
    tx.after_commit([&] { committed = true; });
  });
  const Drained drained = relay.drain_once(std::stop_token{});
  check(committed && drained.processed == 6 && drained.failed == 1 &&
        drained.retried + drained.snoozed == 0);

  AnyRelay& any = relay;
  any.start();
  const Health health = any.health();
  check(health.ok() && health.running && !health.store_error && health.stalled.empty() &&
        health.restarts == 0);
  const Stopped stopped = any.stop();
  check(stopped.abandoned == 0);
}

void inspect(const AnyStore& store) {
  const Status status = store.status();
  const Counts& counts = status.counts;
  check(counts.pending + counts.running == 0 && counts.processed == 6 && counts.failed == 1 &&
        counts.oldest_pending == 0s);
  const SubscriberStatus& first = status.subscribers.at(0);
  check(first.name == "adds" && !first.paused && first.counts.processed == 1);

  const Operations operations{store};
  const Cause cause = operations.causes().at(0);
  check(cause.subscriber == "raw" && cause.pattern == "no" && cause.error == "no" &&
        cause.count == 1 && cause.tags.at(0) == "raw.a" &&
        cause.first_failed_at == cause.last_failed_at);
  const Filter filter{.ids = {cause.example},
                      .tag = "raw.*",
                      .subscriber = "raw",
                      .key = "k",
                      .since = Moment{1h},
                      .until = Timestamp{cause.last_failed_at + 1h},
                      .cause = cause.id};
  check(filter.ids.only.has_value() &&
        operations.list({.ids = std::vector<EventId>{}}).rows.empty());
  const Page page = operations.list(filter, {.state = RowState::failed, .limit = 5, .cursor = ""});
  const Row& row = page.rows.at(0);
  check(page.next.empty() && operations.count_dead_letters(filter) == 1 && row.tag == "raw.a" &&
        row.key == "k" && row.subscriber == "raw" && row.state == RowState::failed &&
        row.attempts == 1 && row.created_at <= row.available_at && row.last_error == "no");
  const History history = operations.show(row.id, 100);
  const History::Delivery& delivery = history.deliveries.at(0);
  const History::Failure& failure = delivery.failures.at(0);
  check(history.payload == "1" && history.payload_bytes == 1 && history.headers.empty() &&
        failure.at == delivery.row.finished_at && failure.attempt == 1 && failure.error == "no");

  const Backlog backlog = operations.backlog();
  const Backlog::Size& size = backlog.size;
  const Backlog::Subscriber& adds = backlog.subscribers.at(0);
  check(size.pending + size.retrying + size.running == 0 && size.failed == 1 &&
        size.oldest_pending == 0s && adds.name == "adds" && adds.tags.at(0) == "Ping" &&
        adds.state == SubscriberState::idle && adds.size.failed == 0);
  const Activity activity = operations.activity(1h, 1min);
  const Activity::Subscriber& active = activity.subscribers.at(0);
  check(activity.start < backlog.at && activity.start < activity.at && activity.step == 1min &&
        active.name == "adds" && active.processed.size() == active.failures.size());

  const Diagnosis diagnosis = doctor(store);
  check(std::ranges::any_of(diagnosis.findings, [](const Finding& finding) {
    return finding.kind == Finding::Kind::dead_letters && finding.at_risk &&
           finding.subscriber == "raw" && !finding.problem.empty() && !finding.cure.empty();
  }));
  check(std::ranges::count(diagnosis.notes, "") == 0);
}

void repair(AnyStore store) {
  Operations operations{store};
  const Progress progress{.report = [](std::int64_t /*rows*/) {}, .stop = {}};
  check(operations.requeue({}, progress) == 1 && operations.retry({}, progress) == 0 &&
        operations.discard({}, progress) == 0);
  operations.subscribe("late", {"Ping"});
  operations.pause("late");
  operations.resume("late");
  const Replayed replayed = operations.replay({.subscriber = "late"}, ReplayScope::all, progress);
  check(replayed.replayed == 1 && replayed.delivered + replayed.too_old == 0);
  check(operations.replay({.subscriber = "late"}, ReplayScope::missing).unfinished == 1);
  check(operations.unsubscribe("late", OnBacklog::discard, progress) == 1);
  check(operations.unsubscribe("sets", OnBacklog::refuse) == 0);

  store.set_retention({.processed = 1h, .receipts = 2h});
  store.add_slice("billing", 3h);
  store.nudge();
  const Cleaned cleaned = store.cleanup();
  check(store.retention() == Retention{1h, 2h} &&
        cleaned.events + cleaned.receipts + cleaned.operations == 0);
}

template <class Driver>
void test_kit(Store<Driver>& store, Relay<Driver>& relay) {
  testing::ManualClock clock{store};
  const Timestamp start = clock.now();
  clock.advance(1s);
  check(clock.now() == start + 1s);

  using enum Failpoint;
  testing::Failpoints failpoints{store};
  for (const Failpoint point :
       {before_commit, after_commit, before_subscribe, after_subscribe, before_claim, after_claim,
        before_dispatch, before_handler, before_effect_commit, after_effect_commit, before_settle,
        after_settle, before_cleanup, after_cleanup}) {
    failpoints.on(point, [] { check(false); });
    failpoints.clear(point);
  }
  bool reached = false;
  failpoints.once(before_claim, [&] { reached = true; });
  check(testing::drain(relay).failed == 1 && reached);
  check(testing::appended(store).size() == 2 && testing::appended<Ping>(store).at(0).n == 1);

  const Event event = testing::make_event(Ping{2}, {.key = "k"});
  testing::deliver(relay, "sets", event);
  testing::TestDelivery delivery{store, "calls", event};
  check(delivery.commit([](auto& /*tx*/) {}) == Verdict::applied);
  delivery.request_stop();
  const testing::Verification verified =
      testing::verify_idempotent(relay, "adds", event, [] { return "state"; }, [] {});
  check(verified && verified.idempotent && verified.difference.empty());
}

template <class Driver>
void on_any_store(Store<Driver> store) {
  idempotency(store, "store");
  store.transact([](auto& tx) { idempotency(tx, "transaction"); });

  const auto observed = std::make_shared<std::atomic<int>>();
  const auto observer = [observed](const Observation& seen) {
    if (seen.event.tag == "raw.a" && seen.subscriber == "raw" && seen.error == "no" &&
        seen.outcome == Observation::Outcome::dead && seen.handler_time && seen.lag >= 0s) {
      ++*observed;
    }
  };
  Relay relay{store,
              {.timeout = 1min,
               .lease = 2min,
               .max_attempts = unlimited,
               .retry_delay = 1s,
               .max_retry_delay = 1h,
               .concurrency = 2,
               .poll_interval = 1s,
               .shutdown_grace = 10s,
               .cleanup_interval = 1h,
               .deliver_twice = false,
               .logger = nullptr,
               .observer = observer}};
  subscribe_in_every_way(relay);
  deliver(store, relay);
  check(*observed == 1);
  inspect(store);
  repair(store);
  test_kit(store, relay);
  check(testing::ManualClock{store, Timestamp{1s}}.now() == Timestamp{1s});
}

void on_sqlite(const char* file) {
  sqlite::Store store = sqlite::open(
      file,
      {.migrate = Migrate::automatically, .busy_timeout = 1min, .on_connect = [](auto& /*db*/) {}});
  on_any_store(store);
  store.transact([](sqlite::Transaction& tx) { tx.db().exec("CREATE TABLE mine (n)"); });
  SQLite::Database db{file, SQLite::OPEN_READWRITE, 60'000};
  SQLite::Transaction mine{db};
  const EventId first = store.append(db, Ping{}, {.key = "k"});
  check(first < store.append(db, NewEvent{"raw.b", "2"}));
  check(!sqlite::migration_sql(0, {"billing"}).empty());
  static_assert(std::same_as<sqlite::Relay, Relay<sqlite::Driver>> &&
                std::same_as<sqlite::Call, Call<sqlite::Driver>>);
}

void on_postgres(const std::string& url) {
  on_any_store(postgres::open(url, {.schema = "jobs",
                                    .max_connections = 12,
                                    .wait_timeout = 1min,
                                    .on_connect = [](pqxx::connection& /*connection*/) {}}));
  postgres::Store store =
      postgres::open([url] { return url; }, {.migrate = Migrate::never, .schema = "jobs"});
  store.transact([](postgres::Transaction& tx) { tx.db().exec("CREATE TABLE mine (n int)"); });
  pqxx::connection connection{url};
  pqxx::work mine{connection};
  check(store.append(mine, Ping{}) != EventId{});
  check(!postgres::migration_sql(0, {"billing"}, "jobs").empty());
  static_assert(std::same_as<postgres::Relay, Relay<postgres::Driver>> &&
                std::same_as<postgres::Call, Call<postgres::Driver>>);
}

void on_d1(const char* address) {
  d1::Store store = d1::open(address, {.migrate = Migrate::automatically,
                                       .token = "",
                                       .base_url = "",
                                       .requests_per_window = 100'000,
                                       .wait_timeout = 1min});
  on_any_store(store);
  store.transact([](d1::Transaction& tx) {
    tx.db().add("SELECT ?, ?, ?, ?, ?, ?, ?, ?, ?",
                {std::nullopt, "a", std::string{"b"}, std::string_view{"c"}, 1, 1.5,
                 std::optional{2}, d1::Value::blob("d"), d1::Value::now(1s)});
  });
  d1::Batch batch;
  const d1::Statement mine{"SELECT ?", {"a"}};
  batch.add(mine);
  batch.add(d1::append_statement(Ping{}, {.key = "k"}));
  batch.add(d1::append_statement(NewEvent{"raw.b", "2"}));
  store.append(batch, Ping{});
  check(batch.statements().at(0).sql() == mine.sql() && mine.params().at(0) == "a" &&
        batch.json().starts_with(R"({"batch":[)") && !d1::migration_sql(0, {"billing"}).empty());
  static_assert(std::same_as<d1::Relay, Relay<d1::Driver>> &&
                std::same_as<d1::Call, Call<d1::Driver>>);
}

}  // namespace

int main(int argc, char** argv) try {
  check(argc == 4);
  enumerations();
  values();
  on_sqlite(argv[1]);
  on_postgres(argv[2]);
  on_d1(argv[3]);
  std::cout << "ok\n";
} catch (const std::exception& error) {
  std::cerr << "failed: " << error.what() << '\n';
  return 1;
}
