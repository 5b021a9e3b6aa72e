// Mistakes in the brokers' tables of the worker's file. tests/brokers has them at work.

#include "tests/cli/cli_outbox.hpp"

namespace onceward::test {
namespace {

/// Each has four lines. Nothing connects, as the file is refused first.
const std::string to_kafka = "[[subscriber]]\nname = 'log'\ntype = 'kafka'\ntags = ['*']\n";
const std::string to_nats = "[[subscriber]]\nname = 'bus'\ntype = 'nats'\ntags = ['*']\n";
const std::string from_kafka =
    "[[source]]\nname = 'shop'\ntype = 'kafka'\nbrokers = '127.0.0.1:1'\n";
const std::string from_nats =
    "[[source]]\nname = 'shop'\ntype = 'nats'\nurl = 'nats://127.0.0.1:1'\n";
const std::string kafka_address = "brokers = '127.0.0.1:1'\n";
const std::string nats_address = "url = 'nats://127.0.0.1:1'\n";

TEST_CASE("a mistake in a broker's table is refused at its line") {
  const std::string kafka = to_kafka + kafka_address;
  const std::string nats = to_nats + nats_address;
  const std::vector<std::pair<std::string, Words>> cases{
      {to_kafka, {":1: ", R"(no "brokers")"}},
      {to_kafka + "brokers = 'kafka://127.0.0.1:1'", {":5: ", "HOST:PORT"}},
      {to_kafka + "brokers = '127.0.0.1:port'", {":5: ", "HOST:PORT"}},
      {kafka + "topics = 'a'", {":6: ", R"(did you mean "topic")"}},
      {kafka + "topic = 'a/{tag}'", {":6: ", "ASCII letters"}},
      {kafka + "topic = 'a.${routedByValue}'", {":6: ", "only {tag}"}},
      {kafka + "format = 'standard'", {":6: ", "unknown format"}},
      {kafka + "source = '/shop'", {":6: ", "cloudevents"}},
      {kafka + "properties = 'acks=all'", {":6: ", "must be a table"}},
      {kafka + "[subscriber.properties]\nacks = 1", {":7: ", "all replicas"}},
      {kafka + "properties.topic.request.required.acks = 0", {":6: ", "all replicas"}},
      {kafka + "properties.linger.mss = 1", {":6: ", "linger.mss"}},
      {kafka + "properties = {'linger.ms' = 'soon'}", {":6: ", "linger.ms"}},
      {kafka + "properties = {'max.in.flight' = 9}", {":6: ", "max.in.flight"}},
      {kafka + "properties_env = {'sasl.password' = 'ABSENT'}", {":6: ", "ABSENT is not set"}},
      {kafka + "properties.sasl.jaas.config = 'a'", {":6: ", R"(takes "sasl.username")"}},
      {kafka + "properties.sasl.username = 'a'", {":6: ", R"(set "security.protocol")"}},
      {kafka + "properties = {sasl.username = 'a', security.protocol = 'SASL_SSL'}",
       {":6: ", R"(needs a "sasl.mechanism")"}},
      {nats + "token = 'a'", {":6: ", R"(name that in "token_env")"}},
      {to_nats, {":1: ", R"(no "url")"}},
      {to_nats + "url = 'http://127.0.0.1:1'", {":5: ", "nats://HOST:PORT"}},
      {nats + "url_env = 'URL'", {":6: ", "not both"}},
      {nats + "subject = 'events.>'", {":6: ", "wildcard"}},
      {nats + "subject = '$JS.API.{tag}'", {":6: ", "NATS's own"}},
      {nats + "user = 'a'", {R"(no "password_env")"}},
      {nats + "ca_file = 'absent.pem'", {"cannot read", "absent.pem"}},
      {from_kafka, {":1: ", R"(no "topics")"}},
      {from_kafka + "topics = []", {":5: ", "one or more"}},
      {from_kafka + "topics = ['a', 'a']", {":5: ", "twice"}},
      {from_kafka + "topics = 'a'\nproperties.enable.auto.commit = true",
       {":6: ", "only when its event is stored"}},
      {from_kafka + "topics = '^(a'", {":5: ", "no valid regular expression"}},
      {from_kafka + "topics = 'a.*'", {":5: ", "with ^"}},
      {from_kafka + "topics = ['a', 'b']\n[[source]]\nname = 'two'\ntype = 'kafka'\n" +
           kafka_address + "topics = 'b'\ngroup = 'onceward-shop'",
       {":7: ", R"(another source reads the topic "b")"}},
      {from_nats + "stream = 'A'\n[[source]]\nname = 'two'\ntype = 'nats'\n" + nats_address +
           "stream = 'A'\nconsumer = 'onceward-shop'",
       {":7: ", R"(another source reads the stream "A")"}},
      {from_nats, {":1: ", R"(no "stream")"}},
      {from_nats + "stream = 'a.b'", {":5: ", "the stream"}},
      {from_nats + "stream = 'A'\ntopics = ['a']", {":6: ", "unknown key"}},
      {from_nats + "stream = 'A'\n" + from_nats + "stream = 'B'", {":7: ", "already a source"}},
      {"[[source]]\ntype = 'nats'\nname = 'a.b'", {":3: ", "starts its events' tags"}},
      {"[[source]]\ntype = 'rabbitmq'", {":2: ", "unknown source type"}},
      {"[[source]]\ntype = 'github'\nsecret_env = 'S'", {":2: ", "[[inbox.source]]"}},
  };
  for (const auto& [file, parts] : cases) {
    INFO(file);
    check_refused({"work", "--config", "w.toml"}, parts, "w.toml", file);
  }
}

TEST_CASE("the refusal of a broker's table quotes no secret") {
  const TempDir directory;
  for (const std::string& file :
       {to_kafka + kafka_address + "properties = {'sasl.password' = 'hunter2'}",
        to_kafka + kafka_address + "properties_env = {'sasl.password' = 'hunter2'}",
        to_kafka + kafka_address + "properties_env = {'linger.ms' = 'SECRET'}",
        to_kafka + kafka_address +
            "properties_env = {'ssl.key.pem' = 'SECRET'}\nproperties.security.protocol = 'ssl'",
        to_nats + "url = 'nats://hunter2@127.0.0.1:port'",
        to_nats + "url_env = 'SECRET'\nuser = 'a'",
        to_nats + nats_address + "credentials_env = 'SECRET'"}) {
    INFO(file);
    const Finished finished =
        run_onceward({"work", "--config", directory.write("w.toml", file)},
                     {.env = {{"SECRET", "hunter2"}}, .directory = directory.path()});
    CHECK(finished.status == 2);
    CHECK_THAT(finished.err, contains("w.toml:") && !contains("hunter2"));
  }
}

TEST_CASE("the other subcommands read a broker's table without its secrets and files") {
  const CliOutbox outbox{StoreKind::sqlite};
  const std::string file =
      outbox.config(to_nats + "url_env = 'ABSENT'\nca_file = 'absent.pem'\n" + from_kafka +
                    "topics = 'a'\nproperties_env.sasl.password = "
                    "'ABSENT'\nproperties.ssl.ca.location = 'absent.pem'");
  outbox.append({"t", "--config", file});
  CHECK(outbox.rows() == 1);
}

}  // namespace
}  // namespace onceward::test
