#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <onceward/time.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

/// Requests and responses as plain values, and a server for a program that has none.
namespace onceward::http {

struct Header {
  std::string name;
  std::string value;
};

struct Request {
  std::string method{};
  std::string path{};             ///< As sent, up to any `?`.
  std::string query{};            ///< What follows the `?`.
  std::vector<Header> headers{};  ///< In order. `Server` gives their names in lower case.
  std::string body{};             ///< As sent: a signature covers these very bytes.

  /// The value of the first header of that name, in any case.
  [[nodiscard]] std::optional<std::string_view> header(std::string_view name) const;

  /// The `Content-Type` in lower case and without parameters, or empty.
  [[nodiscard]] std::string media_type() const;
};

/// `Server` adds `Content-Length`, `Date` and `Connection`, and leaves the body out for `HEAD`.
/// It answers 500 in place of a response that has a control character in a header.
struct Response {
  int status = 200;
  std::string content_type{};
  std::string body{};
  std::vector<Header> headers{};
};

/// An `application/problem+json` response (RFC 9457) with the status's usual title.
Response problem(int status, std::string_view detail);

/// An address to listen on.
struct Endpoint {
  std::string ip = "127.0.0.1";
  std::uint16_t port = 0;  ///< 0 lets the system choose.

  /// Reads `127.0.0.1:8080`, `[::1]:8080` or `localhost:8080`. Throws `InvalidInput`.
  static Endpoint parse(std::string_view text);

  /// Whether only this machine can connect to it.
  [[nodiscard]] bool is_loopback() const;

  /// The form that `parse` reads and a URL holds.
  [[nodiscard]] std::string str() const;
};

struct Limits {
  /// A longer body gets 413.
  std::size_t body_bytes = std::size_t{64} * 1024;
  /// The request line and the headers. More gets 431. At most 60,000.
  std::size_t header_bytes = std::size_t{32} * 1024;
  /// One more takes the place of a connection that has sent no headers for a second, or gets 503.
  std::size_t connections = 64;
  /// All requests that are being read or that a handler holds. One that does not fit gets 503.
  std::size_t in_flight_bytes = std::size_t{8} * 1024 * 1024;
  /// For a client to send a request from its first byte (408), and to take a response.
  Duration client_timeout = std::chrono::seconds{30};
  /// Between one request and the next. The first is awaited only for `client_timeout`.
  Duration idle_timeout = std::chrono::seconds{75};
  /// A request that its handler has not answered by then gets 503.
  Duration answer_timeout = std::chrono::seconds{30};
  /// How long `stop` waits for the requests that have begun.
  Duration stop_grace = std::chrono::seconds{5};
};

/// Answers one request. Call it once, from any thread, at any time: it never blocks, and does
/// nothing if the client or the server is gone. The request counts as in flight while a copy lives.
using Reply = std::function<void(Response)>;

/// What a server does with requests. If `screen` or `handle` throws, the answer is 500.
struct Service {
  /// Optional. Sees a request before its body is read, and refuses it by giving a response.
  /// It runs on the server's thread, so it must not block.
  std::function<std::optional<Response>(const Request&)> screen{};

  /// Gets each whole request that `screen` let through.
  std::function<void(Request, Reply)> handle{};

  /// With 0, `handle` runs on the server's thread and must not block. Otherwise it runs on this
  /// many threads of its own and may block. It must then own what it captures, as a call that is
  /// stuck outlives the server.
  int threads = 0;

  Limits limits{};

  /// The paths at which `handle` decodes a form. There `limits.body_bytes` applies to what a form
  /// holds, so its body may be up to three times as long.
  std::vector<std::string> form_paths{};

  /// Optional. Told when the server itself refuses a request whose headers it has read, as for a
  /// body that is too long. It runs on the server's thread, so it must not block.
  std::function<void(const Request&, const Response&)> on_refusal{};
};

/// An HTTP/1.1 server on one thread, with keep-alive, chunked bodies and `Expect: 100-continue`.
/// It has no TLS. Its own refusals are `application/problem+json`.
class Server {
 public:
  /// Listens and serves from now on. Throws `InvalidInput` for a limit that cannot work, and
  /// `Error` if it cannot listen there.
  Server(const Endpoint& endpoint, const Service& service);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  /// Stops the server.
  ~Server();

  /// Where it listens, with the port that the system chose.
  [[nodiscard]] const Endpoint& endpoint() const noexcept;

  /// Takes no more connections, answers the requests that have begun, and returns within
  /// `stop_grace`. Not thread-safe.
  void stop();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace onceward::http
