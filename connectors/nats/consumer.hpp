#pragma once

#include <cstdint>
#include <onceward/nats.hpp>
#include <optional>
#include <string>

#include "connectors/broker/background.hpp"
#include "connectors/nats/api.hpp"

namespace onceward::nats {

/// Where a consumer stood when it was taken over.
struct Handover {
  std::uint64_t deliveries = 0;      ///< How many it had made.
  std::uint64_t last_sequence = 0;   ///< In the stream, of the last message that it had delivered.
  std::uint64_t unacknowledged = 0;  ///< It delivers these again first, in any order.
  std::int64_t undelivered = 0;
};

/// A source's durable push consumer, which is also the lock that lets one worker read at a time.
/// The server changes a consumer's subject of delivery only when nobody listens on the former one.
///
/// A worker that is frozen or cut off listens for minutes. So each has the server end its
/// subscription a little way ahead of what it has read, and the others use that allowance up when
/// they see no progress.
class Consumer {
 public:
  /// How many messages may be delivered and not yet acknowledged.
  static constexpr int window = 1000;
  /// How far ahead a reader sets the end of its subscription.
  static constexpr int allowance = 5 * window;
  static constexpr Duration heartbeat = std::chrono::seconds{1};

  Consumer(const Connection& connection, const SourceOptions& options);

  /// Has it deliver to `subject`, and makes it if need be. Gives nothing while another reads it.
  std::optional<Handover> take_over(const std::string& subject);

 private:
  [[nodiscard]] nlohmann::json config_for(const std::string& subject, const Answer& info) const;
  void check_is_ours(const nlohmann::json& config) const;
  void watch_reader(const nlohmann::json& info);
  [[noreturn]] void give_up(const Answer& answer) const;
  [[noreturn]] void give_up(const std::string& cause) const;

  const Connection* connection_;
  Api api_;
  SourceOptions options_;
  std::string name_;
  std::uint64_t acknowledged_up_to_ = 0;
  broker::Clock::time_point progress_seen_at_ = broker::Clock::now();
};

}  // namespace onceward::nats
