#pragma once

#include <map>
#include <onceward/broker.hpp>
#include <onceward/log.hpp>
#include <onceward/store.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

/// Publishing to Kafka, and consuming from it.
namespace onceward::kafka {

using broker::Format;

/// librdkafka's, such as `security.protocol`. Those that could lose a message are refused.
using Properties = std::map<std::string, std::string>;

/// Whether a property of that name holds a password or a key. No error quotes the value of one.
bool is_secret(std::string_view property);

/// Throws `InvalidInput` for one that would be refused whatever the others are.
void validate_property(const std::string& name, const std::string& value);

struct Options {
  /// `HOST:PORT`, or several with commas between.
  std::string brokers{};
  /// `{tag}` stands for the event's tag.
  std::string topic = "outbox.event.{tag}";
  Format format = Format::plain;
  /// The `source` of a CloudEvent.
  std::string source = "/onceward";
  Properties properties{};
  /// More of them, whose values are kept out of errors whatever their names.
  Properties secret_properties{};
  /// The subscriber's setting. librdkafka drops a message before its event is tried again.
  Duration timeout = broker::timeout;
  /// For the log and the metrics.
  std::string name = "kafka";
  /// With none, warnings go to stderr.
  LogSink log_sink{};
};

/// Throws the `InvalidInput` that `Publisher` would.
void validate(const Options& options);

/// An event's ordering key is its message's key, and picks the partition as Java's client does.
/// Every replica that is in sync must acknowledge.
class Publisher : public broker::Publisher {
 public:
  explicit Publisher(const Options& options);
};

struct SourceOptions {
  /// Its events get the tag `NAME.TYPE`. Up to 64 letters, digits, `-` and `_`.
  std::string name{};
  std::string brokers{};  ///< As in `Options`.
  /// One that starts with `^` is a regular expression.
  std::vector<std::string> topics{};
  /// The consumer group: `onceward-NAME` unless set. A new one starts at the oldest message.
  std::optional<std::string> group{};
  Properties properties{};
  Properties secret_properties{};
  LogSink log_sink{};
};

/// Throws the `InvalidInput` that `Source` would.
void validate(const SourceOptions& options);

/// Its `group`, or the default.
std::string group_of(const SourceOptions& options);

/// The sources of one group share the partitions.
class Source : public broker::Source {
 public:
  Source(const AnyStore& store, const SourceOptions& options);
};

}  // namespace onceward::kafka
