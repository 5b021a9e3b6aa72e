#include "connectors/nats/connection.hpp"

#include <spdlog/fmt/fmt.h>

#include <cstdlib>
#include <cstring>
#include <future>
#include <mutex>
#include <set>

#include "connectors/broker/background.hpp"
#include "stores/curl/authorities.hpp"

namespace onceward::nats {
namespace {

using broker::Outage;

/// Two pings with no answer end a connection, and so does a write that takes this long.
constexpr Duration ping_interval = std::chrono::seconds{5};

/// libnats's words for what went wrong on this thread, without their place in its source.
std::string last_error(natsStatus status) {
  natsStatus last = NATS_OK;
  const char* const text = nats_GetLastError(&last);
  if (text == nullptr || *text == '\0' || last != status) return natsStatus_GetText(status);
  const std::string_view whole{text};
  const std::size_t place_end = whole.starts_with('(') ? whole.find("): ") : std::string_view::npos;
  return std::string{place_end == std::string_view::npos ? whole : whole.substr(place_end + 3)};
}

void set(natsStatus status) {
  if (status != NATS_OK) throw Outage{"libnats refused a setting: " + last_error(status)};
}

void set_tls(natsOptions* options, const Server& server) {
  const Security& security = server.security();
  if (server.requires_tls()) set(natsOptions_SetSecure(options, true));
  if (security.ca_file) {
    set(natsOptions_LoadCATrustedCertificates(options, security.ca_file->c_str()));
  } else if (const auto file =
                 server.requires_tls() ? curl::system_authorities().file : std::nullopt) {
    set(natsOptions_LoadCATrustedCertificates(options, file->c_str()));
  }
  if (security.cert_file && security.key_file) {
    set(natsOptions_LoadCertificatesChain(options, security.cert_file->c_str(),
                                          security.key_file->c_str()));
  }
}

natsStatus give_jwt(char** jwt, char** /*error*/, void* credentials) {
  *jwt = strdup(static_cast<const Credentials*>(credentials)->jwt.c_str());
  return *jwt != nullptr ? NATS_OK : NATS_NO_MEMORY;
}

natsStatus sign(char** /*error*/, unsigned char** signature, int* length, const char* nonce,
                void* credentials) {
  return nats_Sign(static_cast<const Credentials*>(credentials)->seed.c_str(), nonce, signature,
                   length);
}

/// libnats uses `credentials` only while it connects.
void set_login(natsOptions* options, const Security& security, Credentials* credentials) {
  if (security.token) set(natsOptions_SetToken(options, security.token->c_str()));
  if (security.user && security.password) {
    set(natsOptions_SetUserInfo(options, security.user->c_str(), security.password->c_str()));
  }
  if (security.credentials_file) {
    set(natsOptions_SetUserCredentialsFromFiles(options, security.credentials_file->c_str(),
                                                nullptr));
  }
  if (credentials != nullptr) {
    set(natsOptions_SetUserCredentialsCallbacks(options, give_jwt, credentials, sign, credentials));
  }
}

Owned<natsOptions, natsOptions_Destroy> options_for(const Server& server) {
  natsOptions* options = nullptr;
  set(natsOptions_Create(&options));
  Owned<natsOptions, natsOptions_Destroy> owned{options};
  std::vector<const char*> urls;
  for (const std::string& url : server.urls()) urls.push_back(url.c_str());
  set(natsOptions_SetServers(options, urls.data(), static_cast<int>(urls.size())));
  set(natsOptions_SetName(options, "onceward"));
  set(natsOptions_SetAllowReconnect(options, false));
  set(natsOptions_SetTimeout(options, Connection::patience.count()));
  set(natsOptions_SetPingInterval(options, ping_interval.count()));
  set(natsOptions_SetWriteDeadline(options, ping_interval.count()));
  set_tls(options, server);
  return owned;
}

/// A source publishes there without asking for an answer, so nothing else would tell of a refusal.
bool is_sources_own(std::string_view subject) {
  return subject.starts_with("$JS.ACK.") || subject.starts_with("$JS.FC.") ||
         subject.starts_with(Inbox::prefix);
}

}  // namespace

std::string_view body_of(natsMsg* message) {
  return {natsMsg_GetData(message), static_cast<std::size_t>(natsMsg_GetDataLength(message))};
}

/// What libnats's threads use, and so may outlive the connection. The server's complaints come
/// here.
struct Connection::Shared {
  using Share = std::shared_ptr<Shared>;

  static void note(natsConnection* /*from*/, natsSubscription* /*about*/, natsStatus status,
                   void* share) {
    constexpr std::string_view before_subject = "Publish to \"";
    Shared& shared = **static_cast<Share*>(share);
    const std::string text = last_error(status);
    const std::scoped_lock lock{shared.mutex};
    const std::size_t at = text.find(before_subject);
    const std::string subject =
        at == std::string::npos ? "" : text.substr(at + before_subject.size());
    if (!subject.empty() && !is_sources_own(subject)) {
      shared.denied.insert(subject.substr(0, subject.find('\\')));
    } else if (status == NATS_NOT_PERMITTED) {
      shared.crippling = text;
    }
  }

  /// It is the last call that libnats makes for a connection.
  static void release(natsConnection* /*closed*/, void* share) {
    const std::unique_ptr<Share> owned{static_cast<Share*>(share)};
  }

  std::mutex mutex;
  /// Each subject with its closing quote, or only its start: the server escapes odd characters, and
  /// libnats cuts a long text short.
  std::set<std::string> denied;
  std::string crippling;  ///< The server refused what the connection is of no use without.
  /// libnats 3.4 reads freed memory if one is destroyed while a message for it arrives. By the time
  /// of `release`, nothing more is read.
  std::vector<Owned<natsSubscription, natsSubscription_Destroy>> subscriptions;
};

// libnats gives a TLS handshake no time limit, so a thread that can be left behind does the work.
Connection::Connection(const Server& server)
    : address_{server.address()}, shared_{std::make_shared<Shared>()} {
  const auto task =
      std::make_shared<std::packaged_task<Handle()>>(std::bind_front(connect, server, shared_));
  std::future<Handle> made = task->get_future();
  if (std::shared_ptr<const void> turn = server.turn_to_connect()) {
    const broker::Background connecting{
        "to connect", [task, held = std::move(turn)](const std::stop_token&) { (*task)(); }};
    made.wait_for(2 * patience * server.urls().size());
  }
  if (made.wait_for(Duration{}) != std::future_status::ready) {
    throw Outage{fmt::format("cannot connect to NATS at {}: the handshake does not end", address_)};
  }
  connection_ = made.get();
}

Connection::Handle Connection::connect(const Server& server,
                                       const std::shared_ptr<Shared>& shared) {
  const auto options = options_for(server);
  std::optional<Credentials> credentials = server.credentials();
  set_login(options.get(), server.security(), credentials ? &*credentials : nullptr);
  auto share = std::make_unique<Shared::Share>(shared);
  set(natsOptions_SetErrorHandler(options.get(), Shared::note, share.get()));
  set(natsOptions_SetClosedCB(options.get(), Shared::release, share.get()));
  natsConnection* made = nullptr;
  if (const natsStatus status = natsConnection_Connect(&made, options.get()); status != NATS_OK) {
    throw Outage{
        fmt::format("cannot connect to NATS at {}: {}", server.address(), last_error(status))};
  }
  std::ignore = share.release();
  return Handle{made};
}

void Connection::check() const {
  if (natsConnection_IsClosed(connection_.get())) require(NATS_CONNECTION_CLOSED);
  const std::scoped_lock lock{shared_->mutex};
  if (!shared_->crippling.empty()) throw Outage{"NATS says: " + shared_->crippling};
}

void Connection::publish(const std::string& subject, const std::string& reply,
                         const broker::MessageHeaders& headers, std::string_view body) const {
  natsMsg* made = nullptr;
  require(natsMsg_Create(&made, subject.c_str(), reply.empty() ? nullptr : reply.c_str(),
                         body.data(), static_cast<int>(body.size())));
  const Received message{made};
  for (const auto& [name, value] : headers) {
    require(natsMsgHeader_Set(made, name.c_str(), value.c_str()));
  }
  const natsStatus status = natsConnection_PublishMsg(connection_.get(), made);
  if (status == NATS_MAX_PAYLOAD) {
    throw PermanentError{fmt::format(
        "with its headers, the message is larger than the {} bytes that NATS takes; raise the "
        "server's max_payload, and then requeue the event",
        natsConnection_GetMaxPayload(connection_.get()))};
  }
  require(status);
}

bool Connection::was_denied(const std::string& subject) const {
  const std::string whole = subject + '"';
  const std::scoped_lock lock{shared_->mutex};
  return std::erase_if(shared_->denied,
                       [&](const std::string& start) { return whole.starts_with(start); }) > 0;
}

void Connection::require(natsStatus status) const {
  if (status == NATS_OK) return;
  throw Outage{
      fmt::format("the connection to NATS at {} failed: {}", address_, last_error(status))};
}

Inbox::Inbox(const Connection& connection, std::string_view suffix, Handler handler)
    : connection_{&connection}, subject_{std::string{prefix} + EventId::generate().str()} {
  const auto call = [](natsConnection* /*from*/, natsSubscription* /*on*/, natsMsg* message,
                       void* kept) { (*static_cast<Handler*>(kept))(Received{message}); };
  const auto release = [](void* kept) {
    const std::unique_ptr<Handler> owned{static_cast<Handler*>(kept)};
  };
  auto kept = std::make_unique<Handler>(std::move(handler));
  connection.require(natsConnection_Subscribe(&subscription_, connection.connection_.get(),
                                              (subject_ + std::string{suffix}).c_str(), call,
                                              kept.get()));
  {
    const std::scoped_lock lock{connection.shared_->mutex};
    connection.shared_->subscriptions.emplace_back(subscription_);
  }
  connection.require(natsSubscription_SetOnCompleteCB(subscription_, release, kept.get()));
  std::ignore = kept.release();
}

void Inbox::end_after(int messages) const {
  connection_->require(natsSubscription_AutoUnsubscribe(subscription_, messages));
}

}  // namespace onceward::nats
