#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "tests/support/loopback.hpp"
#include "tests/support/process.hpp"

namespace onceward::test {

using HttpHeaders = std::map<std::string, std::string>;

struct HttpRequest {
  std::string method = "GET";
  std::string target = "/";
  /// `Host` and `Content-Length` are added unless they are here, or the body is chunked.
  HttpHeaders headers{};
  std::string body{};

  /// The request line and the headers, as they are sent.
  [[nodiscard]] std::string head(Port port) const;
};

struct HttpResponse {
  int status = 0;         ///< 0 if there was no connection, or it ended without a whole response.
  HttpHeaders headers{};  ///< By name in lower case.
  std::string body{};

  /// Empty if there is none.
  [[nodiscard]] std::string header(const std::string& name) const;
  /// A member of the JSON body: the text of a string, or else as written. Empty if there is none.
  [[nodiscard]] std::string member(std::string_view name) const;
};

/// One connection to a server on loopback. It sends exactly what it is told to.
class HttpClient {
 public:
  explicit HttpClient(Port port);

  HttpResponse request(const HttpRequest& request);

  /// Stops without an error if the connection ends.
  void send(std::string_view bytes) const;
  /// Waits for the next response, an interim one included, for at most `patience`.
  HttpResponse receive(bool with_body = true);

 private:
  bool read_more();

  Port port_;
  Socket socket_;
  std::string input_;
};

/// One request, on a connection of its own.
HttpResponse fetch(Port port, const HttpRequest& request);

/// `http://127.0.0.1:PORT`, then `path`.
std::string url_at(Port port, std::string_view path = "");

/// Waits for a worker to log where its `inbox` or `admin` listens. Throws, quoting its standard
/// error, if it does not.
Port listening_port(Process& worker, std::string_view listener);

}  // namespace onceward::test
