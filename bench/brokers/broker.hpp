#pragma once

#include <cstdint>
#include <memory>
#include <onceward/broker.hpp>
#include <span>
#include <string>

#include "bench/ledger.hpp"
#include "bench/settings.hpp"

namespace onceward::bench {

/// What a publisher sends for a sample.
struct Message {
  std::string id;
  std::string idempotency_key;
  std::string payload;
};

/// The broker under test: all that differs between NATS and Kafka. The main thread uses it.
class Broker {
 public:
  Broker() = default;
  Broker(const Broker&) = delete;
  Broker& operator=(const Broker&) = delete;
  virtual ~Broker() = default;

  /// With its default settings.
  virtual broker::Publisher publisher() = 0;

  /// Does as that publisher would, with the client library alone. Gives the time until the last
  /// acknowledgement. The first message only opens the way, and is not timed.
  virtual Clock::duration publish_by_hand(std::span<const Message> messages) = 0;

  /// How many messages it has stored. Only differences count, as a topic may be an old one.
  virtual std::int64_t stored() = 0;

  /// Forgets its messages, if their number could slow it.
  virtual void clear() = 0;

  /// The lines of a `[[subscriber]]` that publishes to it, and of a `[[source]]` that reads that.
  [[nodiscard]] virtual std::string subscriber_lines() const = 0;
  [[nodiscard]] virtual std::string source_lines() const = 0;

  /// Whether the source named `own_slice` has told it that every message is stored.
  virtual bool is_read() = 0;

  /// Makes a broker that the bench started fail for that long. Faults of several kinds take turns.
  virtual void disturb(std::uint64_t turn, Duration outage) = 0;
};

/// That of the workload. Throws `InvalidInput` if the program was built without its client library.
std::unique_ptr<Broker> broker_for(const Settings& settings);

std::unique_ptr<Broker> nats_broker(const Settings& settings);
std::unique_ptr<Broker> kafka_broker(const Settings& settings);

}  // namespace onceward::bench
