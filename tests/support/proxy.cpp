#include "tests/support/proxy.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <string_view>
#include <utility>
#include <vector>

namespace onceward::test {
namespace {

constexpr int stop_check_ms = 20;

/// The length and the code with which PostgreSQL's CancelRequest starts.
constexpr std::string_view cancel_request{"\x00\x00\x00\x10\x04\xd2\x16\x2e", 8};

/// Empty when the peer has closed.
std::string receive(const Socket& from) {
  std::array<char, 65536> buffer;
  const ssize_t size_bytes = ::recv(from.fd(), buffer.data(), buffer.size(), 0);
  return {buffer.data(), size_bytes > 0 ? static_cast<std::size_t>(size_bytes) : 0};
}

bool send_all(const Socket& to, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t sent_bytes = ::send(to.fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent_bytes < 0) return false;
    bytes.remove_prefix(static_cast<std::size_t>(sent_bytes));
  }
  return true;
}

}  // namespace

Proxy::Proxy(Port server)
    : server_{server}, thread_{[this](const std::stop_token& stop) { run(stop); }} {}

void Proxy::cut_at_commit_after(std::string statement, Lose lose) {
  const std::scoped_lock lock{mutex_};
  cut_ = Cut{std::move(statement), lose};
}

int Proxy::cuts() const {
  const std::scoped_lock lock{mutex_};
  return cuts_;
}

void Proxy::silence() {
  const std::scoped_lock lock{mutex_};
  for (Link& link : links_) link.silent = true;
}

void Proxy::begin_blackout() {
  const std::scoped_lock lock{mutex_};
  blackout_ = true;
  for (Link& link : links_) link.silent = true;
}

void Proxy::end_blackout() {
  const std::scoped_lock lock{mutex_};
  blackout_ = false;
}

int Proxy::lost_cancels() const {
  const std::scoped_lock lock{mutex_};
  return lost_cancels_;
}

void Proxy::run(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    // Only this thread adds and removes links, so it can walk them without the lock.
    std::vector<pollfd> watched{{listener_.fd(), POLLIN, 0}};
    for (const Link& link : links_) {
      watched.push_back({link.client.fd(), POLLIN, 0});
      watched.push_back({link.server.fd(), POLLIN, 0});
    }
    if (::poll(watched.data(), watched.size(), stop_check_ms) <= 0) continue;

    const std::scoped_lock lock{mutex_};
    auto ready = watched.begin() + 1;
    for (auto link = links_.begin(); link != links_.end(); ready += 2) {
      const bool open = (ready[0].revents == 0 || pass_request(*link)) &&
                        (ready[1].revents == 0 || pass_reply(*link));
      link = open ? std::next(link) : links_.erase(link);
    }
    if (watched.front().revents != 0) {
      Link link{listener_.accept(), Socket::connect(server_)};
      link.silent = blackout_;
      if (link.client && link.server) links_.push_back(std::move(link));
    }
  }
}

bool Proxy::pass_request(Link& link) {
  const std::string bytes = receive(link.client);
  if (bytes.empty()) return false;
  if (link.silent) {
    if (bytes.starts_with(cancel_request)) ++lost_cancels_;
    return true;
  }
  if (cut_ && bytes.find(cut_->statement) != std::string::npos) link.marked = true;
  if (cut_ && link.marked && bytes.find("COMMIT") != std::string::npos) {
    ++cuts_;
    if (std::exchange(cut_, std::nullopt)->lose == Lose::request) return false;
    link.cut_at_reply = true;
  }
  return send_all(link.server, bytes);
}

bool Proxy::pass_reply(Link& link) {
  const std::string bytes = receive(link.server);
  if (link.silent) {
    // Not even the server's closing gets through.
    if (bytes.empty()) link.server = {};
    return true;
  }
  return !bytes.empty() && !link.cut_at_reply && send_all(link.client, bytes);
}

}  // namespace onceward::test
