#pragma once

#include <memory>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "connectors/nats/connection.hpp"
#include "connectors/nats/mailbox.hpp"

namespace onceward::nats {

/// The reply of JetStream's API, or its acknowledgement of a message.
class Answer {
 public:
  explicit Answer(std::string_view text);

  /// JetStream's codes for the errors that are told apart.
  enum class Code : int { name_in_use = 10013, no_consumer = 10014, no_stream = 10059 };

  [[nodiscard]] bool failed() const { return json_.contains("error"); }
  [[nodiscard]] bool failed_with(Code code) const;
  /// Whether the error is the server's own, so that the same request may succeed later.
  [[nodiscard]] bool is_servers_fault() const;
  [[nodiscard]] std::string error() const;
  /// The name of the stream that answered a message.
  [[nodiscard]] std::string stream() const;

  /// An object, which is empty if the reply was none.
  [[nodiscard]] const nlohmann::json& json() const { return json_; }

 private:
  [[nodiscard]] nlohmann::json of_error(const char* member) const;

  nlohmann::json json_;
};

/// JetStream's API, for one thread. With libnats's own requests, a late reply could meet the freed
/// subscription of a connection that is closing.
class Api {
 public:
  /// The server does not let this user publish to the subject of a request.
  class Denied : public broker::Outage {
   public:
    using Outage::Outage;
  };

  explicit Api(const Connection& connection);

  /// Calls `$JS.API.<call>`. Throws `Outage` if there is no answer.
  [[nodiscard]] Answer ask(const std::string& call, const nlohmann::json& request = nullptr);

 private:
  const Connection* connection_;
  std::shared_ptr<Mailbox> replies_ = std::make_shared<Mailbox>();
  Inbox inbox_;
  std::uint64_t asked_ = 0;
};

}  // namespace onceward::nats
