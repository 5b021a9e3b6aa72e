#include "connectors/kafka/settings.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>
#include <onceward/wording.hpp>

#include "connectors/broker/address.hpp"
#include "connectors/http/text.hpp"
#include "stores/curl/authorities.hpp"

namespace onceward::kafka {
namespace {

/// A property that is Onceward's to set.
struct Reserved {
  std::string_view name;
  std::string_view reason;
  std::vector<std::string_view> harmless{};  ///< Values that say what it does anyway.
};

void check_not_reserved(std::string_view name, std::string_view value) {
  constexpr std::string_view replicas = "an event is settled only when all replicas have it";
  constexpr std::string_view offsets = "an offset is committed only when its event is stored";
  static const std::vector<Reserved> reserved{
      {"acks", replicas, {"all", "-1"}},
      {"request.required.acks", replicas, {"all", "-1"}},
      {"delivery.report.only.error", replicas},
      {"enable.auto.commit", offsets},
      {"auto.commit.enable", offsets},
      {"enable.auto.offset.store", offsets},
      {"offset.store.method", offsets},
      {"sasl.jaas.config", R"(librdkafka takes "sasl.username" and "sasl.password" in its place)"},
      {"transactional.id", "each message is acknowledged by itself"},
      {"bootstrap.servers", R"("brokers" says where they are)"},
      {"metadata.broker.list", R"("brokers" says where they are)"},
      {"group.id", R"(a source's "group" names that)"}};
  // librdkafka takes a topic's property with this prefix too.
  const std::string_view bare = name.substr(name.starts_with("topic.") ? name.find('.') + 1 : 0);
  const auto found = std::ranges::find(reserved, bare, &Reserved::name);
  if (found == reserved.end() || std::ranges::count(found->harmless, value) > 0) return;
  throw InvalidInput{fmt::format("the property {} cannot be set, as {}; remove it", in_quotes(name),
                                 found->reason)};
}

void check_brokers(std::string_view brokers) {
  const std::vector<std::string_view> addresses = http::split(brokers, ", ");
  if (!addresses.empty() && std::ranges::all_of(addresses, broker::is_address)) return;
  throw InvalidInput{
      R"(the brokers are not HOST:PORT; give them as in "kafka-1:9092,kafka-2:9092", and TLS or )"
      R"(SASL in the property "security.protocol")"};
}

Conf empty_conf() { return {rd_kafka_conf_new(), rd_kafka_conf_destroy}; }

void set_property(rd_kafka_conf_t& conf, const std::string& name, const std::string& value,
                  bool is_hidden) {
  std::array<char, 512> reason{};
  const rd_kafka_conf_res_t result =
      rd_kafka_conf_set(&conf, name.c_str(), value.c_str(), reason.data(), reason.size());
  if (result == RD_KAFKA_CONF_OK) return;
  if (result == RD_KAFKA_CONF_UNKNOWN) {
    // For one of Java's, it says what to write in its place.
    throw InvalidInput{printable(reason.data()) +
                       "; librdkafka's CONFIGURATION.md lists the properties"};
  }
  throw InvalidInput{fmt::format("librdkafka refuses the value of {}{}", in_quotes(name),
                                 is_hidden ? "" : ": " + printable(reason.data()))};
}

std::string value_in(const rd_kafka_conf_t& conf, const char* name) {
  std::array<char, 256> value{};
  std::size_t size = value.size();
  rd_kafka_conf_get(&conf, name, value.data(), &size);
  return value.data();
}

// Else librdkafka would not sign in at all, or would try Kerberos.
void check_login(const rd_kafka_conf_t& conf) {
  if (value_in(conf, "sasl.username").empty()) return;
  if (!value_in(conf, "security.protocol").starts_with("sasl")) {
    throw InvalidInput{
        R"("sasl.username" has no effect as it is; set "security.protocol" to "SASL_SSL")"};
  }
  if (value_in(conf, "sasl.mechanisms") == "GSSAPI") {
    throw InvalidInput{
        R"("sasl.username" needs a "sasl.mechanism", such as "SCRAM-SHA-256" or "PLAIN")"};
  }
}

Properties common_defaults() {
  return {{"client.id", "onceward"},
          {"socket.keepalive.enable", "true"},
          {"socket.nagle.disable", "true"},
          {"reconnect.backoff.max.ms", "1000"},
          // How soon a topic that was missing is found.
          {"topic.metadata.refresh.interval.ms", "10000"},
          {"ssl.endpoint.identification.algorithm", "https"}};
}

}  // namespace

bool is_secret(std::string_view property) {
  constexpr auto endings =
      std::to_array<std::string_view>({".password", ".secret", ".passphrase", "ssl.key.pem",
                                       "sasl.jaas.config", "sasl.oauthbearer.config"});
  return std::ranges::any_of(endings,
                             [&](std::string_view end) { return property.ends_with(end); });
}

void validate_property(const std::string& name, const std::string& value) {
  check_not_reserved(name, value);
  set_property(*empty_conf(), name, value, is_secret(name));
}

Settings::Settings(std::string brokers, const Properties& defaults, const Properties& given,
                   const Properties& secret)
    : brokers_{std::move(brokers)}, is_plain_{given.empty() && secret.empty()} {
  check_brokers(brokers_);
  Properties own = common_defaults();
  own.insert(defaults.begin(), defaults.end());
  own["bootstrap.servers"] = brokers_;
  if (!given.contains("ssl.ca.pem") && !secret.contains("ssl.ca.pem")) {
    const auto [file, directory] = curl::system_authorities();
    if (file || directory) own["ssl.ca.location"] = file ? *file : *directory;
  }
  properties_.assign(own.begin(), own.end());
  for (const Properties* each : {&given, &secret}) {
    for (const auto& [name, value] : *each) {
      check_not_reserved(name, value);
      if (each == &secret || is_secret(name)) secrets_.push_back(value);
      properties_.emplace_back(name, value);
    }
  }
}

Settings Settings::with(std::string name, std::string value) const {
  Settings changed = *this;
  changed.properties_.emplace_back(std::move(name), std::move(value));
  return changed;
}

Conf Settings::conf() const {
  Conf conf = empty_conf();
  for (const auto& [name, value] : properties_) {
    set_property(*conf, name, value, std::ranges::count(secrets_, value) > 0);
  }
  check_login(*conf);
  return conf;
}

std::optional<std::string> topic_defect(std::string_view topic) {
  constexpr std::size_t most_bytes = 249;
  constexpr std::string_view allowed =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
  if (topic.empty() || topic == "." || topic == "..") return "is no name";
  if (topic.size() > most_bytes) return "is longer than 249 bytes";
  if (topic.find_first_not_of(allowed) != std::string_view::npos) {
    return "has more than ASCII letters, digits, dots, _ and -";
  }
  if (topic.starts_with("__")) return "starts with __, as Kafka's own topics do";
  return std::nullopt;
}

}  // namespace onceward::kafka
