// How events and messages map to each other. tests/brokers has the brokers themselves.

#include <onceward/operations.hpp>
#include <set>

#include "connectors/broker/receiving/intake.hpp"
#include "connectors/broker/sending/envelope.hpp"
#include "tests/support/outbox.hpp"
#include "tests/support/stores.hpp"

namespace onceward::test {
namespace {

using namespace std::string_literals;
using broker::Message;
using broker::MessageHeaders;

Message message_with(MessageHeaders headers, std::string body = "{}") {
  return {.channel = "orders",
          .place = "place 1",
          .headers = std::move(headers),
          .body = std::move(body)};
}

NewEvent event_from(const Message& message) {
  const broker::Arrival arrival = broker::arrival_of("shop", message);
  REQUIRE(!arrival.defect);
  return arrival.event;
}

/// Stores messages as the source `shop` does.
struct Intake : Outbox {
  using Outbox::Outbox;

  /// Gives how many have been stored, dropped as repeats and made dead letters so far.
  Numbers take(const std::vector<Message>& messages) {
    broker::take_in(store, "shop", messages, monitor);
    const auto [stored, repeats, dead] = monitor.status().received;
    return {static_cast<int>(stored), static_cast<int>(repeats), static_cast<int>(dead)};
  }

  broker::Monitor monitor{{}, {}, log_to(log.logger())};
};

TEST_CASE("a message's type is its header, else its CloudEvent's, else its channel") {
  CHECK(event_from(message_with({{"ce-type", "b"}, {"type", "a"}})).tag == "shop.a");
  CHECK(event_from(message_with({{"CE-Type", "b"}, {"type", ""}})).tag == "shop.b");
  CHECK(event_from(message_with({})).tag == "shop.orders");
}

TEST_CASE("a message is known by its id, its CloudEvent's, NATS's, or else its place") {
  const auto identity = [](MessageHeaders headers, const char* place, std::int64_t time = 0) {
    Message message = message_with(std::move(headers));
    message.place = place;
    message.time = time;
    return event_from(message).options.operation_id;
  };
  CHECK(identity({{"id", "1"}, {"ce-id", "a"}, {"ce-source", "s"}}, "here") ==
        identity({{"id", "1"}, {"ce-id", "b"}, {"ce-source", "s"}}, "there"));
  CHECK(identity({{"ce-id", "1"}, {"ce-source", "s"}, {"Nats-Msg-Id", "a"}}, "here") ==
        identity({{"ce-id", "1"}, {"ce-source", "s"}, {"Nats-Msg-Id", "b"}}, "there"));
  CHECK(identity({{"Nats-Msg-Id", "1"}}, "here") == identity({{"Nats-Msg-Id", "1"}}, "there"));
  CHECK(identity({{"id", ""}}, "here") == identity({}, "here"));

  Message elsewhere = message_with({{"id", "1"}, {"type", "orders"}});
  elsewhere.channel = "refunds";
  Message keyed = message_with({{"id", "1"}});
  keyed.key = "a";
  const std::vector distinct{
      event_from(keyed).options.operation_id,
      identity({{"id", "1"}, {"ce-partitionkey", "b"}}, "here"),
      identity({{"id", "1"}, {"group", "a"}}, "here"),
      identity({{"id", "1"}}, "here"),
      identity({{"id", "1"}, {"type", "paid"}}, "here"),
      event_from(elsewhere).options.operation_id,
      event_from(message_with({{"id", "1"}}, "[]")).options.operation_id,
      broker::arrival_of("depot", message_with({{"id", "1"}})).event.options.operation_id,
      identity({{"id", "a\xFF"}}, "here"),
      identity({{"id", "a%FF"}}, "here"),
      identity({{"ce-id", "1"}, {"ce-source", "s"}}, "here"),
      identity({{"ce-id", "1"}, {"ce-source", "t"}}, "here"),
      identity({{"Nats-Msg-Id", "1"}}, "here"),
      identity({}, "here"),
      identity({}, "here", 1),
      identity({}, "there")};
  CHECK(std::set(distinct.begin(), distinct.end()).size() == distinct.size());
}

TEST_CASE("an event that has passed through a source twice is taken to go in a loop") {
  const auto defect = [](const std::string& id, const char* type) {
    const auto found =
        broker::arrival_of("shop", message_with({{"id", id}, {"type", type}})).defect;
    return found ? found->error : "";
  };
  const std::string id = EventId::generate().str();
  CHECK(defect(id, "shop.depot.shop.placed").find("in a loop") != std::string::npos);
  CHECK(defect(id, "shop.shopping.placed").empty());
  CHECK(defect("no event's id", "shop.shop.placed").empty());
}

TEST_CASE("a message's key and headers may hold any bytes") {
  Message message =
      message_with({{"raw", "\0\xFF%"s}, {"Traceparent", "t"}, {"group", "acme"}, {"raw2", "é\n"}});
  message.key = "\0\0\0\7"s;
  const AppendOptions options = event_from(message).options;
  CHECK(options.headers == Headers{{"raw", "%00%FF%25"}, {"raw2", "é\n"}, {"traceparent", "t"}});
  CHECK(options.group == "acme");
  CHECK(options.key == "sha256:1561ade0621c5acf44b780521f95a1e0b19b4e5032945b860c4032fc28a3a23b");
  message.key = std::string(limits::name_bytes, 'k');
  CHECK(event_from(message).options.key == message.key);
  message.key = "";
  CHECK(!event_from(message).options.key);
}

TEST_CASE("a structured CloudEvent gives its data, its type and its key") {
  const NewEvent event = event_from(message_with(
      {{"Content-Type", "application/cloudevents+json; charset=utf-8"}, {"tenant", "acme"}},
      R"({"specversion":"1.0","id":"1","source":"/s","type":"paid","partitionkey":"k","data":{"n": 1.0}})"));
  CHECK(event.tag == "shop.paid");
  CHECK(event.payload == R"({"n": 1.0})");
  CHECK(event.options.key == "k");
  CHECK(event.options.headers.at("tenant") == "acme");
  CHECK(event_from(message_with({{"ce-specversion", "1.0"}}, "")).payload == "null");
  CHECK(event_from(message_with({}, "\xEF\xBB\xBF[1]")).payload == "[1]");
}

TEST_CASE("a message that is not JSON is one dead letter, and holds back nothing") {
  ON_EACH_STORE(kind);
  Intake intake{kind};
  Journal<std::string> seen;
  Relay relay{intake.store, intake.logged()};
  for (const char* name : {"first", "second"}) {
    relay.on(name, {"shop.*"}).calls([&](const Event& event) { seen.add(event.payload); });
  }
  Journal<DeadLetter> deaths;
  relay.on<DeadLetter>("alarm").calls([&](const DeadLetter& letter) { deaths.add(letter); });
  relay.drain_once();

  std::vector<Message> messages;
  for (const std::string& body : {"1"s, "it's {not} JSON"s, "\0\xFF"s, ""s, "2"s}) {
    messages.emplace_back(message_with({}, body)).key = "k";
  }
  CHECK(intake.take(messages) == Numbers{2, 0, 3});
  CHECK(intake.take(messages) == Numbers{2, 5, 3});
  CHECK(intake.db.column(
            "SELECT payload FROM outbox_events WHERE failed_at IS NOT NULL ORDER BY id") ==
        std::vector<std::string>{"it's {not} JSON", "base64:AP8=", ""});
  CHECK(describe(relay.drain_once()) == "7 processed");
  CHECK(std::ranges::count(seen.entries(), "2") == 2);
  REQUIRE(deaths.size() == 3);
  CHECK_THAT(deaths.entries()[0].error, contains("at place 1") && contains("not JSON"));

  intake.db.sql("UPDATE outbox_events SET payload = '3' WHERE payload = ''");
  intake.db.sql("UPDATE outbox_events SET failed_at = NULL WHERE payload = '3'");
  CHECK(describe(relay.drain_once()) == "2 processed");
  CHECK(seen.entries().back() == "3");
}

TEST_CASE("a message beyond an event's limits is a small dead letter") {
  ON_EACH_STORE(kind);
  Intake intake{kind};
  const std::size_t too_many_bytes = kind == StoreKind::d1 ? 3'000'000 : limits::payload_bytes;
  const std::vector messages{
      message_with({{"id", "1"}}), message_with({{"type", std::string(300, 't')}}),
      message_with({{"id", "2"}, {"big", std::string(limits::headers_bytes, 'h')}}),
      message_with({}, '"' + std::string(too_many_bytes, 'x') + '"'), message_with({{"id", "3"}})};
  CHECK(intake.take(messages) == Numbers{2, 0, 3});
  CHECK(intake.take(messages) == Numbers{2, 5, 3});
  CHECK(intake.db.sql("SELECT event_tag, length(payload) FROM outbox_events WHERE failed_at IS NOT "
                      "NULL ORDER BY id") ==
        Rows{{"shop.unreadable", "2"}, {"shop.orders", "2"}, {"shop.orders", "16384"}});
}

TEST_CASE("an event's own headers cannot pass for its id, tag or group") {
  const Event event{
      .tag = "paid",
      .key = "k",
      .headers = {{"id", "x"}, {"type", "x"}, {"group", "x"}, {"ce-id", "x"}, {"ce-subject", "s"}}};
  const std::string id = event.id.str();
  CHECK(broker::Envelope{broker::Format::plain, "/s", "ce_"}.headers_of(event) ==
        MessageHeaders{{"id", id}, {"type", "paid"}, {"ce-id", "x"}, {"ce-subject", "s"}});
  CHECK(broker::Envelope{broker::Format::cloudevents, "/s", "ce_"}.headers_of(event) ==
        MessageHeaders{{"id", id},
                       {"type", "paid"},
                       {"content-type", "application/json"},
                       {"ce_specversion", "1.0"},
                       {"ce_id", id},
                       {"ce_source", "/s"},
                       {"ce_type", "paid"},
                       {"ce_time", "1970-01-01T00:00:00.000Z"},
                       {"ce_partitionkey", "k"},
                       {"ce_subject", "s"}});
}

}  // namespace
}  // namespace onceward::test
