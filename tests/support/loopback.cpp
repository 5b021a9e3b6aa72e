#include "tests/support/loopback.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace onceward::test {
namespace {

int checked(int result, const char* call) {
  if (result < 0) throw std::system_error{errno, std::generic_category(), call};
  return result;
}

sockaddr_in loopback(Port port) {
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  address.sin_port = htons(static_cast<std::uint16_t>(port));
  return address;
}

void enable(int fd, int level, int option) {
  const int on = 1;
  checked(::setsockopt(fd, level, option, &on, sizeof on), "setsockopt");
}

int open_socket() {
  const int fd = checked(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket");
  enable(fd, IPPROTO_TCP, TCP_NODELAY);
  return fd;
}

}  // namespace

Socket& Socket::operator=(Socket&& other) noexcept {
  std::swap(fd_, other.fd_);
  return *this;
}

Socket::~Socket() {
  if (fd_ >= 0) ::close(fd_);
}

Socket Socket::reserve() {
  Socket socket{open_socket()};
  enable(socket.fd_, SOL_SOCKET, SO_REUSEADDR);
  const sockaddr_in address = loopback(Port{0});
  checked(::bind(socket.fd_, reinterpret_cast<const sockaddr*>(&address), sizeof address), "bind");
  return socket;
}

Socket Socket::listen() {
  Socket socket = reserve();
  checked(::listen(socket.fd_, SOMAXCONN), "listen");
  return socket;
}

Socket Socket::connect(Port port) {
  Socket socket{open_socket()};
  const sockaddr_in address = loopback(port);
  if (::connect(socket.fd_, reinterpret_cast<const sockaddr*>(&address), sizeof address) < 0) {
    return {};
  }
  return socket;
}

Socket Socket::accept() const { return Socket{::accept4(fd_, nullptr, nullptr, SOCK_CLOEXEC)}; }

Port Socket::port() const {
  sockaddr_in address{};
  socklen_t size_bytes = sizeof address;
  checked(::getsockname(fd_, reinterpret_cast<sockaddr*>(&address), &size_bytes), "getsockname");
  return Port{ntohs(address.sin_port)};
}

}  // namespace onceward::test
