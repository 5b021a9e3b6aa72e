#include "connectors/webhook/transport/sockets.hpp"

#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>

#include "connectors/webhook/transport/failures.hpp"

namespace onceward::webhook {
namespace {

/// Set beside the descriptor in an event's data, if its connection carries no request.
constexpr std::uint64_t idle_mark = std::uint64_t{1} << 32U;

epoll_event event_for(int socket, std::uint32_t events, std::uint64_t mark = 0) {
  return {.events = events, .data = {.u64 = static_cast<std::uint32_t>(socket) | mark}};
}

// An error is passed on as something to read, so that libcurl meets it and can name it.
int curl_events(std::uint32_t events) {
  return ((events & (EPOLLIN | EPOLLHUP | EPOLLERR)) != 0 ? CURL_CSELECT_IN : 0) |
         ((events & EPOLLOUT) != 0 ? CURL_CSELECT_OUT : 0);
}

// Before version 8, libcurl takes a closed connection for a live one while it has bytes to read,
// such as the alert with which TLS ends. A request on it would fail, and cost an attempt.
void discard_last_words(int socket) {
  std::array<char, 4096> bytes{};
  while (::recv(socket, bytes.data(), bytes.size(), MSG_DONTWAIT) > 0) {
  }
}

}  // namespace

Sockets::Descriptor::Descriptor(int number) : number_{number} {
  if (number < 0) throw no_descriptor(errno);
}

Sockets::Descriptor::~Descriptor() { ::close(number_); }

Sockets::Sockets()
    : epoll_{::epoll_create1(EPOLL_CLOEXEC)}, bell_{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)} {
  // Each ring is an edge, so the bell never has to be read.
  watch(bell_.get(), event_for(bell_.get(), EPOLLIN | EPOLLET));
}

curl_socket_t Sockets::open(const curl_sockaddr& address) {
  const int socket = ::socket(address.family, address.socktype | SOCK_CLOEXEC, address.protocol);
  if (socket >= 0) connections_.insert(socket);
  unwatched_.insert(socket);
  return socket;
}

int Sockets::on_close(void* self, curl_socket_t socket) {
  Sockets& sockets = *static_cast<Sockets*>(self);
  sockets.connections_.erase(socket);
  sockets.forget(socket);
  return ::close(socket);
}

int Sockets::on_interest(CURL* /*easy*/, curl_socket_t socket, int interest, void* self,
                         void* /*data*/) {
  Sockets& sockets = *static_cast<Sockets*>(self);
  if (interest != CURL_POLL_REMOVE) {
    const std::uint32_t in = (interest & CURL_POLL_IN) != 0 ? std::uint32_t{EPOLLIN} : 0;
    const std::uint32_t out = (interest & CURL_POLL_OUT) != 0 ? std::uint32_t{EPOLLOUT} : 0;
    sockets.watch(socket, event_for(socket, in | out));
    sockets.unwatched_.erase(socket);
  } else if (sockets.connections_.contains(socket)) {
    sockets.note_idle(socket);
  } else {
    sockets.forget(socket);
  }
  return 0;
}

const std::vector<Sockets::Ready>& Sockets::wait(std::optional<Duration> longest) {
  // There is room for every connection, so that none that has been closed goes unnoticed.
  events_.resize(std::max(events_.size(), connections_.size() + 1));
  const int count = ::epoll_wait(epoll_.get(), events_.data(), static_cast<int>(events_.size()),
                                 longest ? static_cast<int>(longest->count()) : -1);
  ready_.clear();
  for (int at = 0; at < count; ++at) {
    const std::uint64_t data = events_[at].data.u64;
    const auto socket = static_cast<int>(data & ~idle_mark);
    if ((data & idle_mark) != 0) {
      discard_last_words(socket);
    } else if (socket != bell_.get()) {
      ready_.push_back({socket, curl_events(events_[at].events)});
    }
  }
  return ready_;
}

void Sockets::wake() const { ::eventfd_write(bell_.get(), 1); }

void Sockets::watch(int socket, epoll_event event) const {
  if (::epoll_ctl(epoll_.get(), EPOLL_CTL_MOD, socket, &event) != 0) {
    ::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, socket, &event);
  }
}

// libcurl closes a socket that did not connect without `on_close`. It has then left the epoll set,
// and its number may be another's already.
void Sockets::note_idle(int socket) {
  epoll_event event = event_for(socket, EPOLLRDHUP | EPOLLONESHOT, idle_mark);
  if (::epoll_ctl(epoll_.get(), EPOLL_CTL_MOD, socket, &event) == 0) return;
  connections_.erase(socket);
  unwatched_.insert(socket);
}

void Sockets::forget(int socket) const {
  ::epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, socket, nullptr);
}

}  // namespace onceward::webhook
