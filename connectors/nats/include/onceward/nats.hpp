#pragma once

#include <filesystem>
#include <onceward/broker.hpp>
#include <onceward/log.hpp>
#include <onceward/store.hpp>
#include <optional>
#include <string>

/// Publishing to NATS JetStream, and consuming from it. Once libnats is in use, the process ignores
/// SIGPIPE.
namespace onceward::nats {

using broker::Format;

/// How to sign in, and whom to trust. No error quotes a secret.
struct Security {
  std::optional<std::string> token{};
  std::optional<std::string> user{};
  std::optional<std::string> password{};
  /// The text of a `.creds` file, which has a user's JWT and seed.
  std::optional<std::string> credentials{};
  /// Such a file. It is read for each connection.
  std::optional<std::filesystem::path> credentials_file{};
  /// If set, TLS is required, and only the authorities in this PEM file are trusted.
  std::optional<std::filesystem::path> ca_file{};
  /// This client's certificate and its key, in PEM. They require TLS too.
  std::optional<std::filesystem::path> cert_file{};
  std::optional<std::filesystem::path> key_file{};
};

struct Options {
  /// `nats://HOST:PORT`, or `tls://` to require TLS. Give a cluster's servers with commas between.
  std::string url{};
  /// `{tag}` stands for the event's tag. A stream must have the subject.
  std::string subject = "events.{tag}";
  Format format = Format::plain;
  /// The `source` of a CloudEvent.
  std::string source = "/onceward";
  Security security{};
  /// For the log and the metrics.
  std::string name = "nats";
  /// With none, warnings go to stderr.
  LogSink log_sink{};
};

/// Throws the `InvalidInput` that `Publisher` would.
void validate(const Options& options);

/// Each message has the delivery's idempotency key as its `Nats-Msg-Id`.
class Publisher : public broker::Publisher {
 public:
  explicit Publisher(const Options& options);
};

struct SourceOptions {
  /// Its events get the tag `NAME.TYPE`. Up to 64 letters, digits, `-` and `_`.
  std::string name{};
  std::string url{};  ///< As in `Options`.
  std::string stream{};
  /// If set, it takes only the stream's messages that match this. It may have wildcards.
  std::optional<std::string> subject{};
  /// The durable consumer that keeps its place: `onceward-NAME` unless set. It makes that itself.
  std::optional<std::string> consumer{};
  /// Where that consumer starts when it is made.
  Start start = Start::beginning;
  Security security{};
  LogSink log_sink{};
};

/// Throws the `InvalidInput` that `Source` would.
void validate(const SourceOptions& options);

/// Its `consumer`, or the default.
std::string consumer_of(const SourceOptions& options);

/// Of all the sources with the same stream and consumer, one reads and the others stand by.
class Source : public broker::Source {
 public:
  Source(const AnyStore& store, const SourceOptions& options);
};

}  // namespace onceward::nats
