#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "connectors/webhook/transport/post.hpp"
#include "connectors/webhook/transport/sockets.hpp"

namespace onceward::webhook {

/// libcurl's handle for one request at a time, and what it has read of the answer.
class Line {
 public:
  /// What a request does if it needs a new connection, and libcurl does not know the addresses.
  enum class Unresolved : std::uint8_t { gives_up, looks_up };

  Line(const curl::Target& target, const std::optional<std::string>& ca_file, Sockets& sockets);

  [[nodiscard]] CURL* handle() const { return easy_.get(); }

  /// `post` must live until the request has ended. `on_status` is called from within libcurl, when
  /// the headers of the final answer have come.
  void prepare(const Post& post, Unresolved unresolved, std::function<void()> on_status);

  /// Whether the request has given up, unsent, for want of addresses.
  [[nodiscard]] bool needs_lookup() const { return progress_.needs_lookup; }

  /// Gives true if the request failed, unsent, with a certificate that one of the system's other
  /// authorities may vouch for. The line trusts those from now on.
  bool turn_to_other_authorities(CURLcode code);

  /// `code` is empty if the request was aborted.
  Result take_result(std::optional<CURLcode> code);

 private:
  struct Progress {
    Unresolved unresolved = Unresolved::gives_up;
    std::function<void()> on_status{};
    bool needs_lookup = false;
    int shortage = 0;  ///< The `errno` of a socket that this process had no room for.
    std::size_t read_bytes = 0;
    Answer answer{};
  };

  [[nodiscard]] std::exception_ptr failure_of(std::optional<CURLcode> code) const;
  std::size_t admit(std::size_t bytes);

  static int on_lookup(void* resolver, void* reserved, void* self);
  static curl_socket_t on_open(void* self, curlsocktype purpose, curl_sockaddr* address);
  static std::size_t on_header(char* data, std::size_t one, std::size_t bytes, void* self);
  static std::size_t on_body(char* data, std::size_t one, std::size_t bytes, void* self);

  Sockets* sockets_;
  curl::Authorities authorities_;
  bool trusts_directory_ = false;
  Progress progress_;
  curl::Easy easy_;
};

}  // namespace onceward::webhook
