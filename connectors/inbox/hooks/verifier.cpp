#include "connectors/inbox/hooks/verifier.hpp"

#include <algorithm>
#include <charconv>

#include "connectors/http/text.hpp"
#include "connectors/inbox/hooks/standard_headers.hpp"
#include "connectors/inbox/reading.hpp"
#include "runtime/base/bytes.hpp"

namespace onceward::inbox {
namespace {

using http::Hmac;
using Texts = std::vector<std::string_view>;

constexpr std::chrono::seconds tolerance = std::chrono::minutes{5};

Texts signature_headers(Source::Type type, const http::Request& request) {
  if (type == Source::Type::github) return {"x-hub-signature-256"};
  if (type == Source::Type::stripe) return {"stripe-signature"};
  const StandardHeaders names = standard_headers_of(request);
  return {names.signature, names.id, names.timestamp};
}

std::vector<Hmac> keys_in(Source::Type type, std::string_view given) {
  if (type == Source::Type::standard) return http::standard_keys(given, http::Prefix::optional);
  const std::string secret = http::secret_in(given);
  const Texts words = http::split(secret, http::whitespace);
  const auto is_marked = [](std::string_view word) { return word.starts_with("whsec_"); };
  const bool is_list = type == Source::Type::stripe && std::ranges::all_of(words, is_marked);
  return is_list ? std::vector<Hmac>(words.begin(), words.end()) : std::vector{Hmac{secret}};
}

template <class Sign>
void check_signature(const std::vector<Hmac>& keys, const Texts& given, const Sign& sign) {
  for (const Hmac& key : keys) {
    const std::string expected = sign(key);
    for (const std::string_view each : given) {
      if (http::same_secret(each, expected)) return;
    }
  }
  throw RequestRefused{401,
                       "the signature does not match; check the secret, and that nothing on the "
                       "way changes the body"};
}

void check_timestamp(std::string_view text, Timestamp now) {
  const std::int64_t now_s =
      std::chrono::floor<std::chrono::seconds>(now).time_since_epoch().count();
  std::int64_t signed_s = 0;
  const char* rest = std::from_chars(text.data(), text.data() + text.size(), signed_s).ptr;
  if (rest == text.data() + text.size() && signed_s >= now_s - tolerance.count() &&
      signed_s <= now_s + tolerance.count()) {
    return;
  }
  throw RequestRefused{401, "the signature's timestamp is not within " +
                                format_duration(tolerance) + " of now; check both clocks"};
}

void verify_github(const std::vector<Hmac>& keys, const http::Request& request) {
  check_signature(keys, {request.header("x-hub-signature-256").value()}, [&](const Hmac& key) {
    return "sha256=" + detail::to_hex(key.of({request.body}));
  });
}

void verify_stripe(const std::vector<Hmac>& keys, const http::Request& request, Timestamp now) {
  const Texts fields = http::split(request.header("stripe-signature").value(), ", ");
  std::string_view timestamp;
  for (const std::string_view field : fields) {
    if (field.starts_with("t=")) timestamp = field.substr(2);
  }
  check_signature(keys, fields, [&](const Hmac& key) {
    return "v1=" + detail::to_hex(key.of({timestamp, ".", request.body}));
  });
  check_timestamp(timestamp, now);
}

void verify_standard(const std::vector<Hmac>& keys, const http::Request& request, Timestamp now) {
  const StandardHeaders names = standard_headers_of(request);
  const std::string_view id = request.header(names.id).value();
  const std::string_view timestamp = request.header(names.timestamp).value();
  check_signature(
      keys, http::split(request.header(names.signature).value(), " "),
      [&](const Hmac& key) { return http::standard_signature(key, id, timestamp, request.body); });
  check_timestamp(timestamp, now);
}

// A token that is pasted into a URL keeps its +, which a query would read as a space.
bool is_token(std::string from_query, std::string_view token) {
  if (http::same_secret(from_query, token)) return true;
  std::ranges::replace(from_query, ' ', '+');
  return http::same_secret(from_query, token);
}

}  // namespace

std::optional<std::string> token_in_query(const http::Request& request) {
  return http::form_value(request.query, "access_token");
}

void Tokens::add(std::string_view token) { tokens_.push_back(http::token_in(token)); }

std::optional<http::Response> Tokens::screen(const http::Request& request) const {
  const std::optional<std::string> from_query = token_in_query(request);
  const auto matches = [&](const std::string& token) {
    return http::has_bearer(request, token) || (from_query && is_token(*from_query, token));
  };
  if (std::ranges::any_of(tokens_, matches)) return std::nullopt;
  if (tokens_.empty()) return http::unauthorized("this route is closed: the inbox has no token");
  return http::unauthorized("the bearer token is missing or wrong");
}

Verifier::Verifier(const Source& source) : type_{source.type} {
  for (const std::string& secret : source.secrets) {
    if (type_ == Source::Type::token) {
      tokens_.add(secret);
    } else {
      std::ranges::move(keys_in(type_, secret), std::back_inserter(keys_));
    }
  }
}

std::optional<http::Response> Verifier::screen(const http::Request& request) const {
  if (type_ == Source::Type::token) return tokens_.screen(request);
  for (const std::string_view name : signature_headers(type_, request)) {
    if (request.header(name)) continue;
    return http::problem(401, "the request is not signed: it has no header " + std::string{name});
  }
  return std::nullopt;
}

void Verifier::verify(const http::Request& request, Timestamp now) const {
  switch (type_) {
    case Source::Type::github:
      return verify_github(keys_, request);
    case Source::Type::stripe:
      return verify_stripe(keys_, request, now);
    case Source::Type::standard:
      return verify_standard(keys_, request, now);
    case Source::Type::token:
      return;  // `screen` has checked the token, and there is no signature.
  }
}

}  // namespace onceward::inbox
