#pragma once

#include <nats/nats.h>

#include <functional>
#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "connectors/broker/headers.hpp"
#include "connectors/broker/monitor.hpp"
#include "connectors/nats/server.hpp"

namespace onceward::nats {

template <class T, void (*destroy)(T*)>
struct Destroy {
  void operator()(T* owned) const { destroy(owned); }
};
/// Owns an object of libnats.
template <class T, void (*destroy)(T*)>
using Owned = std::unique_ptr<T, Destroy<T, destroy>>;

using Received = Owned<natsMsg, natsMsg_Destroy>;

std::string_view body_of(natsMsg* message);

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

/// One connection. It does not reconnect, since libnats would lose messages unnoticed meanwhile.
/// Thread-safe. Each call throws `Outage` once it is lost.
class Connection {
 public:
  /// The server does not let this user publish to the subject of a request.
  class Denied : public broker::Outage {
   public:
    using Outage::Outage;
  };

  explicit Connection(const Server& server);

  void check() const;

  /// Throws `PermanentError` if the message is larger than the server takes. libnats needs headers
  /// that are fit for the protocol.
  void publish(const std::string& subject, const std::string& reply = {},
               const broker::MessageHeaders& headers = {}, std::string_view body = {}) const;

  /// Calls `$JS.API.<call>`.
  [[nodiscard]] Answer ask(const std::string& call, const nlohmann::json& request = nullptr) const;

  /// Whether the server has refused a message to that subject, since the last such call.
  [[nodiscard]] bool was_denied(const std::string& subject) const;

 private:
  friend class Inbox;
  struct Complaints;
  using Handle = Owned<natsConnection, natsConnection_Destroy>;

  static Handle connect(const Server& server, const std::shared_ptr<Complaints>& complaints);
  void require(natsStatus status) const;

  std::string address_;
  std::shared_ptr<Complaints> complaints_;
  Handle connection_;
};

/// A subscription to a subject that no other has. It must not outlive its connection.
class Inbox {
 public:
  static constexpr std::string_view prefix = "_INBOX.onceward-";

  /// Gets each message or status in order, on a thread of libnats that may outlive the inbox. It
  /// must not throw.
  using Handler = std::function<void(Received)>;

  /// `suffix` follows the subject, as in `.*`.
  Inbox(const Connection& connection, std::string_view suffix, Handler handler);

  [[nodiscard]] const std::string& subject() const { return subject_; }

  /// Has the server end the subscription once it has had that many messages in all.
  void end_after(int messages) const;

 private:
  const Connection* connection_;
  std::string subject_;
  Owned<natsSubscription, natsSubscription_Destroy> subscription_;
};

}  // namespace onceward::nats
