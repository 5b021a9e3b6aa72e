#pragma once

#include <optional>
#include <string>
#include <vector>

#include "../config.hpp"
#include "../http/exchange.hpp"

namespace onceward::cli::admin {

/// Decides who may ask. Thread-safe.
class Guard {
 public:
  /// Reads the token. Throws `InvalidInput` if its variable is not set.
  explicit Guard(const AdminConfig& config);

  /// Refuses a request that a page from elsewhere made, or that names a foreign `Host`.
  [[nodiscard]] std::optional<http::Response> refuse_stranger(const http::Request& request) const;

  [[nodiscard]] bool has_token() const { return token_.has_value(); }

  /// Whether the request has the token, or none is needed.
  [[nodiscard]] bool admits(const http::Request& request) const;

 private:
  [[nodiscard]] bool is_own_host(std::string_view authority) const;

  bool on_loopback_;
  std::vector<std::string> hosts_;
  std::optional<std::string> token_;
};

/// Adds the headers that keep a browser from framing, sniffing, storing or sharing the response.
http::Response hardened(http::Response response);

}  // namespace onceward::cli::admin
