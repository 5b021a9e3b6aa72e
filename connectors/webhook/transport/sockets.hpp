#pragma once

#include <curl/curl.h>
#include <sys/epoll.h>

#include <onceward/time.hpp>
#include <optional>
#include <unordered_set>
#include <utility>
#include <vector>

namespace onceward::webhook {

/// Opens and closes libcurl's connections, and waits for them. Only `wake` is thread-safe.
class Sockets {
 public:
  struct Ready {
    curl_socket_t socket;
    int events;  ///< Of `CURL_CSELECT_IN` and `CURL_CSELECT_OUT`.
  };

  /// Throws `Unavailable` if it can get no descriptors of its own.
  Sockets();

  /// Gives `CURL_SOCKET_BAD`, and sets `errno`, if it cannot.
  curl_socket_t open(const curl_sockaddr& address);

  /// libcurl's callbacks for a socket to close, and for what to wait for on one.
  static int on_close(void* self, curl_socket_t socket);
  static int on_interest(CURL* easy, curl_socket_t socket, int interest, void* self, void* data);

  /// Whether libcurl has opened a socket and does not wait for it, since the last call.
  bool take_failed_connect() { return !std::exchange(unwatched_, {}).empty(); }

  /// Ends early if a socket is ready, or `wake` has been called since the last wait.
  const std::vector<Ready>& wait(std::optional<Duration> longest);
  void wake() const;

 private:
  class Descriptor {
   public:
    explicit Descriptor(int number);
    Descriptor(const Descriptor&) = delete;
    Descriptor& operator=(const Descriptor&) = delete;
    ~Descriptor();

    [[nodiscard]] int get() const { return number_; }

   private:
    int number_;
  };

  void watch(int socket, epoll_event event) const;
  void note_idle(int socket);
  void forget(int socket) const;

  Descriptor epoll_;
  Descriptor bell_;
  /// libcurl also waits on descriptors of its own, for name lookups.
  std::unordered_set<curl_socket_t> connections_;
  std::unordered_set<curl_socket_t> unwatched_;
  std::vector<epoll_event> events_;
  std::vector<Ready> ready_;
};

}  // namespace onceward::webhook
