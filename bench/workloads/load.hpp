#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace onceward::bench {

struct Load {
  std::uint16_t port = 0;  ///< On 127.0.0.1.
  int connections = 0;
  std::int64_t requests = 0;
  std::string
      head;  ///< The request line and the headers but `Content-Length`, each ending in CRLF.
  std::function<std::string(std::int64_t n)> body;
};

/// Sends the requests, one at a time on each connection. Throws unless all get 201.
/// It knows only as much HTTP as the inbox's answers need, as it shares the machine with it.
void send(const Load& load);

/// The body of what a listener on 127.0.0.1 answers. Throws unless the status is 200.
std::string get(std::uint16_t port, const std::string& path, const std::string& token);

}  // namespace onceward::bench
