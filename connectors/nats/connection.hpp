#pragma once

#include <nats/nats.h>

#include <functional>
#include <memory>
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

/// One connection. It does not reconnect, since libnats would lose messages unnoticed meanwhile.
/// Thread-safe. Each call throws `Outage` once it is lost.
class Connection {
 public:
  /// How long the server may take to answer.
  static constexpr Duration patience = std::chrono::seconds{2};

  explicit Connection(const Server& server);

  [[nodiscard]] const std::string& address() const { return address_; }

  void check() const;

  /// Throws `PermanentError` if the message is larger than the server takes. libnats needs headers
  /// that are fit for the protocol.
  void publish(const std::string& subject, const std::string& reply = {},
               const broker::MessageHeaders& headers = {}, std::string_view body = {}) const;

  /// Whether the server has refused a message to that subject, since the last such call.
  [[nodiscard]] bool was_denied(const std::string& subject) const;

 private:
  friend class Inbox;
  struct Shared;
  using Handle = Owned<natsConnection, natsConnection_Destroy>;

  static Handle connect(const Server& server, const std::shared_ptr<Shared>& shared);
  void require(natsStatus status) const;

  std::string address_;
  std::shared_ptr<Shared> shared_;
  Handle connection_;
};

/// A subscription to a subject that no other has. It ends only with its connection, and this object
/// must not outlive that.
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
  natsSubscription* subscription_ = nullptr;
};

}  // namespace onceward::nats
