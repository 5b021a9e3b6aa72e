#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

/// Secrets and signatures. No error quotes a secret.
namespace onceward::http {

/// HMAC-SHA256 under one key. Thread-safe.
class Hmac {
 public:
  explicit Hmac(std::string_view key);

  /// The 32 bytes for `parts` joined together.
  [[nodiscard]] std::string of(std::initializer_list<std::string_view> parts) const;

 private:
  struct Keyed;
  std::shared_ptr<const Keyed> keyed_;
};

std::string to_base64(std::string_view bytes);

/// Whether `text` is base64 as RFC 4648 has it: padded, and on one line.
bool is_base64(std::string_view text);

/// `given` without the whitespace around it. Throws `InvalidInput` if that leaves nothing.
std::string secret_in(std::string_view given);

/// The same, for a bearer token, which must also fit in a header.
std::string token_in(std::string_view given);

/// Whether a lone secret must start with `whsec_`. Some senders hand theirs out without it.
enum class Prefix : std::uint8_t { required, optional };

/// The keys of Standard Webhooks secrets: `whsec_` and base64, with spaces between them.
/// Throws `InvalidInput`.
std::vector<Hmac> standard_keys(std::string_view given, Prefix rule);

/// One entry of a `webhook-signature` header: `v1,` and base64.
std::string standard_signature(const Hmac& key, std::string_view id, std::string_view timestamp,
                               std::string_view body);

}  // namespace onceward::http
