#include "connectors/http/signing.hpp"

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <onceward/error.hpp>

#include "connectors/http/exchange.hpp"
#include "connectors/http/text.hpp"

namespace onceward::http {
namespace {

using Context = std::unique_ptr<EVP_MAC_CTX, decltype(&EVP_MAC_CTX_free)>;

const unsigned char* bytes_of(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

unsigned char* room_in(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }

void check(bool done) {
  if (!done) throw Error{"OpenSSL could not compute an HMAC-SHA256"};
}

/// Takes it with or without padding.
std::optional<std::string> from_base64(std::string_view text) {
  std::string padded{text.substr(0, text.find_last_not_of('=') + 1)};
  const std::size_t size_bytes = padded.size() * 3 / 4;
  if (padded.size() % 4 == 1 || padded.find('=') != std::string::npos) return std::nullopt;
  padded.append((4 - padded.size() % 4) % 4, '=');
  std::string bytes(padded.size(), '\0');
  if (EVP_DecodeBlock(room_in(bytes), bytes_of(padded), static_cast<int>(padded.size())) <
      static_cast<int>(size_bytes)) {
    return std::nullopt;
  }
  bytes.resize(size_bytes);
  return bytes;
}

}  // namespace

struct Hmac::Keyed {
  Context context;
};

// Copying a keyed context saves looking the algorithm up and hashing the key for each message.
Hmac::Hmac(std::string_view key) {
  const std::unique_ptr<EVP_MAC, decltype(&EVP_MAC_free)> mac{
      EVP_MAC_fetch(nullptr, OSSL_MAC_NAME_HMAC, nullptr), EVP_MAC_free};
  check(mac != nullptr);
  Context context{EVP_MAC_CTX_new(mac.get()), EVP_MAC_CTX_free};
  std::string digest = "SHA256";
  const std::array parameters{
      OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, digest.data(), 0),
      OSSL_PARAM_construct_end()};
  check(context && EVP_MAC_init(context.get(), bytes_of(key), key.size(), parameters.data()) == 1);
  keyed_ = std::make_shared<const Keyed>(Keyed{std::move(context)});
}

std::string Hmac::of(std::initializer_list<std::string_view> parts) const {
  const Context context{EVP_MAC_CTX_dup(keyed_->context.get()), EVP_MAC_CTX_free};
  check(context != nullptr);
  for (const std::string_view part : parts) {
    check(EVP_MAC_update(context.get(), bytes_of(part), part.size()) == 1);
  }
  std::string mac(SHA256_DIGEST_LENGTH, '\0');
  std::size_t written_bytes = 0;
  check(EVP_MAC_final(context.get(), room_in(mac), &written_bytes, mac.size()) == 1);
  return mac;
}

std::string to_base64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4 + 1, '\0');
  text.resize(EVP_EncodeBlock(room_in(text), bytes_of(bytes), static_cast<int>(bytes.size())));
  return text;
}

bool is_base64(std::string_view text) {
  const std::string_view digits = text.substr(0, text.find_last_not_of('=') + 1);
  const auto is_digit = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '+' ||
           c == '/';
  };
  return text.size() % 4 == 0 && text.size() - digits.size() <= 2 &&
         std::ranges::all_of(digits, is_digit);
}

std::string secret_in(std::string_view given) {
  const std::string_view secret = trimmed(given);
  if (secret.empty()) throw InvalidInput{"a secret or a token is empty; give it its value"};
  return std::string{secret};
}

std::string token_in(std::string_view given) {
  std::string token = secret_in(given);
  if (fits_header(token)) return token;
  throw InvalidInput{"the token has a control character; a token is one line"};
}

std::vector<Hmac> standard_keys(std::string_view given, Prefix rule) {
  constexpr std::string_view prefix = "whsec_";
  const std::string secrets = secret_in(given);
  std::vector<Hmac> keys;
  for (std::string_view secret : split(secrets, whitespace)) {
    const bool marked = secret.starts_with(prefix);
    if (marked) secret.remove_prefix(prefix.size());
    const std::optional<std::string> key = from_base64(secret);
    // A phrase with spaces must not pass for a list of short keys.
    const bool needs_mark = rule == Prefix::required || secret.size() < secrets.size();
    if (!key || key->empty() || (needs_mark && !marked)) {
      throw InvalidInput{
          "the secret must be whsec_ and base64, or several of those with spaces between; "
          "make one with: echo whsec_$(openssl rand -base64 32)"};
    }
    keys.emplace_back(*key);
  }
  return keys;
}

std::string standard_signature(const Hmac& key, std::string_view id, std::string_view timestamp,
                               std::string_view body) {
  return "v1," + to_base64(key.of({id, ".", timestamp, ".", body}));
}

}  // namespace onceward::http
