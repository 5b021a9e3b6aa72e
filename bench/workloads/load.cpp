#include "bench/workloads/load.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <deque>
#include <system_error>
#include <vector>

namespace onceward::bench {
namespace {

constexpr int patience_ms = 120'000;

template <class Result>
Result checked(Result result, const char* what) {
  if (result < 0) throw std::system_error{errno, std::generic_category(), what};
  return result;
}

class Connection {
 public:
  Connection() : fd_{checked(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket")} {}
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() { close(fd_); }

  [[nodiscard]] pollfd open(std::uint16_t port) const {
    const int on = 1;
    checked(setsockopt(fd_, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on), "setsockopt");
    const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
    checked(connect(fd_, reinterpret_cast<const sockaddr*>(&address), sizeof address),
            "cannot connect to the worker");
    return {fd_, POLLIN, 0};
  }

  void write(std::string_view bytes) const {
    while (!bytes.empty()) {
      bytes.remove_prefix(checked(::send(fd_, bytes.data(), bytes.size(), MSG_NOSIGNAL),
                                  "cannot write to the worker"));
    }
  }

  /// Gives whether that completed an answer. Each ends with a JSON object that holds no other.
  bool read() {
    std::array<char, 1024> bytes;
    const ssize_t got = checked(recv(fd_, bytes.data(), bytes.size(), 0), "cannot read an answer");
    if (got == 0) throw std::runtime_error{"the inbox closed a connection"};
    answer_.append(bytes.data(), got);
    if (!answer_.ends_with('}')) return false;
    if (!answer_.starts_with("HTTP/1.1 201")) {
      throw std::runtime_error{"the inbox refused an event: " + answer_.substr(answer_.find('{'))};
    }
    answer_.clear();
    return true;
  }

  [[nodiscard]] std::string read_to_end() const {
    std::string text;
    std::array<char, 1024> bytes;
    while (const ssize_t got =
               checked(recv(fd_, bytes.data(), bytes.size(), 0), "cannot read an answer")) {
      text.append(bytes.data(), got);
    }
    return text;
  }

 private:
  int fd_;
  std::string answer_;
};

}  // namespace

std::string get(std::uint16_t port, const std::string& path, const std::string& token) {
  const Connection connection;
  (void)connection.open(port);
  connection.write("GET " + path + " HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\n" +
                   "Authorization: Bearer " + token + "\r\n\r\n");
  const std::string answer = connection.read_to_end();
  if (!answer.starts_with("HTTP/1.1 200")) throw std::runtime_error{path + " gave: " + answer};
  return answer.substr(answer.find("\r\n\r\n"));
}

void send(const Load& load) {
  std::int64_t sent = 0;
  const auto send_next = [&](const Connection& connection) {
    if (sent == load.requests) return;
    const std::string body = load.body(sent++);
    connection.write(load.head + "Content-Length: " + std::to_string(body.size()) + "\r\n\r\n" +
                     body);
  };
  std::deque<Connection> connections(std::min<std::int64_t>(load.connections, load.requests));
  std::vector<pollfd> polled;
  for (const Connection& connection : connections) {
    polled.push_back(connection.open(load.port));
    send_next(connection);
  }
  for (std::int64_t answered = 0; answered < load.requests;) {
    if (checked(poll(polled.data(), polled.size(), patience_ms), "poll") == 0) {
      throw std::runtime_error{"the inbox has stopped answering"};
    }
    for (std::size_t at = 0; at < polled.size(); ++at) {
      if (polled[at].revents == 0 || !connections[at].read()) continue;
      ++answered;
      send_next(connections[at]);
    }
  }
}

}  // namespace onceward::bench
