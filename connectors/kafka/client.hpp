#pragma once

#include <librdkafka/rdkafka.h>

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "connectors/broker/monitor.hpp"
#include "connectors/kafka/settings.hpp"

namespace onceward::kafka {

using Topic = std::unique_ptr<rd_kafka_topic_t, decltype(&rd_kafka_topic_destroy)>;

/// A producer or a consumer of librdkafka, which reconnects by itself. Whoever has it must poll it.
class Client {
 public:
  using OnReport = std::function<void(const rd_kafka_message_t&)>;

  /// A producer calls `on_report` for each message, while it is polled. Throws `InvalidInput` for
  /// settings that do not fit together, or name a file that cannot be read.
  Client(rd_kafka_type_t type, const Settings& settings, std::shared_ptr<broker::Monitor> monitor,
         OnReport on_report = {});
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client() = default;

  [[nodiscard]] rd_kafka_t* get() const { return handle_.get(); }

  /// The first call for a name also asks for the topic's leaders. librdkafka would otherwise leave
  /// that to a scan that it makes once a second. Throws `Outage`.
  [[nodiscard]] Topic topic(const std::string& name) const;

  /// Whether a broker says that the topic is there for this client. It waits up to a second.
  [[nodiscard]] bool finds(const std::string& name) const;

  /// Why it can never be used again, if that is so.
  [[nodiscard]] std::optional<std::string> fatal_error() const;

  /// Why no broker answers, if none does. It asks one only at first and after all have been down,
  /// and then waits up to a second.
  [[nodiscard]] std::optional<std::string> outage();

 private:
  static void note_error(rd_kafka_t* handle, int code, const char* reason, void* client);
  static void note_log(const rd_kafka_t* handle, int level, const char* facility, const char* text);
  static void report(rd_kafka_t* handle, const rd_kafka_message_t* message, void* client);

  std::shared_ptr<broker::Monitor> monitor_;
  std::string brokers_;
  OnReport on_report_;
  std::atomic<bool> in_doubt_ = true;
  std::mutex mutex_;
  std::string last_error_;
  std::unique_ptr<rd_kafka_t, decltype(&rd_kafka_destroy)> handle_{nullptr, rd_kafka_destroy};
};

/// Throws the `InvalidInput` that `Client` would. It connects to nothing.
void check_fit(rd_kafka_type_t type, const Settings& settings);

}  // namespace onceward::kafka
