#include <boost/algorithm/string/join.hpp>
#include <onceward/kafka.hpp>

#include "apps/onceward/config/secret.hpp"
#include "apps/onceward/worker/brokers/brokers.hpp"
#include "apps/onceward/worker/subscribers/format.hpp"

namespace onceward::cli {
namespace {

Keys with_cluster_keys(Keys keys) {
  keys.insert(keys.end(), {"brokers", "properties", "properties_env"});
  return keys;
}

/// How to reach the cluster and sign in. Only `work` reads the secrets, and has librdkafka check
/// that the properties fit together.
class KafkaAccess {
 public:
  explicit KafkaAccess(const Section& section)
      : place_{section.place("properties")}, variables_{section.entries("properties_env")} {
    section.require("brokers", R"("127.0.0.1:9092")");
    std::vector<std::string> addresses;
    for (const Placed<std::string>& each : section.texts("brokers"))
      addresses.push_back(each.value);
    brokers_ = boost::join(addresses, ",");
    validate_at(section.place("brokers"), kafka::Options{.brokers = brokers_});
    for (const auto& [name, value] : section.entries("properties")) {
      located(value.place, [&, &property = name, &text = value.value] {
        kafka::validate_property(property, text);
      });
      if (kafka::is_secret(name) || variables_.contains(name)) {
        throw InvalidInput{value.place + "the property " + in_quotes(name) +
                           " is a secret; put it in an environment variable, and name that as in "
                           "properties_env = { " +
                           in_quotes(name) + R"( = "KAFKA_SECRET" })"};
      }
      properties_[name] = value.value;
    }
  }

  [[nodiscard]] const std::string& brokers() const { return brokers_; }

  template <class Options>
  [[nodiscard]] Options completing(Options options, const LogSink& log) const {
    options.properties = properties_;
    for (const auto& [name, variable] : variables_) {
      options.secret_properties[name] = read_secret(variable).value;
    }
    validate_at(place_, options);
    options.log_sink = log;
    return options;
  }

 private:
  std::string place_;
  std::string brokers_;
  kafka::Properties properties_;
  std::map<std::string, Variable> variables_;
};

MakeHandler read_kafka_subscriber(const Section& section) {
  const KafkaAccess access{section};
  kafka::Options options{.brokers = access.brokers()};
  read_format(section, "plain", options);
  set_checked(options, options.topic, section.text("topic"));
  return [access, options](const Surroundings& around) {
    kafka::Options whole = options;
    whole.name = around.subscriber;
    whole.timeout = around.timeout;
    return attach_publisher(kafka::Publisher{access.completing(whole, around.log)}, around);
  };
}

SourceTable read_kafka_source(const Section& section, const std::string& name) {
  const KafkaAccess access{section};
  section.require("topics", R"(["orders"])");
  kafka::SourceOptions options{.name = name, .brokers = access.brokers()};
  for (const Placed<std::string>& topic : section.texts("topics"))
    options.topics.push_back(topic.value);
  validate_at(section.place("topics"), options);
  set_checked(options, options.group, section.text("group"));
  const auto prepare = [access, options](const LogSink& log) -> StartSource {
    return [whole = access.completing(options, log)](const AnyStore& store) {
      return kafka::Source{store, whole};
    };
  };
  std::vector<std::string> reads;
  reads.reserve(options.topics.size());
  for (const std::string& topic : options.topics) {
    reads.push_back("the topic " + in_quotes(topic) + " as the group " +
                    in_quotes(kafka::group_of(options)));
  }
  return {prepare, access.brokers(), reads};
}

}  // namespace

Broker kafka_broker() {
  return {as_publisher({.name = "kafka",
                        .keys = with_cluster_keys({"topic"}),
                        .read = read_kafka_subscriber,
                        .destination = {"brokers", "topic"}}),
          {"kafka", with_cluster_keys({"topics", "group"}), read_kafka_source}};
}

}  // namespace onceward::cli
