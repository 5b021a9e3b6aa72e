#pragma once

#include <cstdint>
#include <utility>

namespace onceward::test {

enum class Port : std::uint16_t {};

/// Owns a TCP socket on 127.0.0.1. Child processes do not inherit it.
class Socket {
 public:
  Socket() = default;
  Socket(Socket&& other) noexcept : fd_{std::exchange(other.fd_, -1)} {}
  Socket& operator=(Socket&& other) noexcept;
  ~Socket();

  /// Bound to a free port, and not listening. While it lives the system gives that port to nobody
  /// else, yet a server that asks for it with SO_REUSEADDR can listen there.
  static Socket reserve();
  static Socket listen();
  /// Gives a closed socket if nothing listens there.
  static Socket connect(Port port);

  [[nodiscard]] Socket accept() const;
  [[nodiscard]] Port port() const;
  [[nodiscard]] int fd() const noexcept { return fd_; }
  explicit operator bool() const noexcept { return fd_ >= 0; }

 private:
  explicit Socket(int fd) noexcept : fd_{fd} {}

  int fd_ = -1;
};

}  // namespace onceward::test
