#pragma once

#include <onceward/inbox.hpp>
#include <optional>
#include <string>
#include <vector>

#include "connectors/http/signing.hpp"

namespace onceward::inbox {

/// The `access_token` of a sender that cannot set `Authorization`.
std::optional<std::string> token_in_query(const http::Request& request);

/// The bearer tokens of a route. With none, it admits nobody.
class Tokens {
 public:
  /// Throws `InvalidInput` for a token that no request could have.
  void add(std::string_view token);

  [[nodiscard]] bool empty() const { return tokens_.empty(); }

  /// Gives 401 unless the request has one of them, in its header or its query.
  [[nodiscard]] std::optional<http::Response> screen(const http::Request& request) const;

 private:
  std::vector<std::string> tokens_;
};

/// Checks that a request comes from a source. Thread-safe.
class Verifier {
 public:
  /// Throws `InvalidInput` if one of the source's secrets is malformed.
  explicit Verifier(const Source& source);

  /// Gives 401 if the headers alone show that the request is not from this source.
  [[nodiscard]] std::optional<http::Response> screen(const http::Request& request) const;

  /// For a request that passed `screen`: throws `RequestRefused` unless its signature is right and
  /// recent.
  void verify(const http::Request& request, Timestamp now) const;

 private:
  Source::Type type_;
  std::vector<http::Hmac> keys_;
  Tokens tokens_;
};

}  // namespace onceward::inbox
