// What the inbox and the admin listener read of a request once Beast has split it.
// The input is lines of `name:value`, an empty line, and the body.

#include "connectors/admin/guard.hpp"
#include "connectors/http/text.hpp"
#include "connectors/inbox/events/events.hpp"
#include "connectors/inbox/hooks/hook.hpp"
#include "connectors/inbox/hooks/verifier.hpp"
#include "connectors/inbox/reading.hpp"
#include "runtime/base/bytes.hpp"
#include "tests/fuzz/targets.hpp"

namespace onceward::fuzz {
namespace {

using detail::to_hex;
using http::Hmac;
using Type = inbox::Source::Type;

constexpr std::string_view secret = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw";
constexpr std::string_view signed_s = "1000";
constexpr Timestamp now{std::chrono::seconds{1000}};

inbox::Source source_of(Type type) { return {"a", type, {std::string{secret}}}; }

http::Request request_in(std::string_view input) {
  http::Request request{.method = "POST"};
  for (std::string_view line; !(line = take_line(input)).empty();) {
    const std::size_t colon = std::min(line.find(':'), line.size() - 1);
    request.headers.push_back(
        {http::lower_case(line.substr(0, colon)), std::string{line.substr(colon + 1)}});
  }
  request.body = input;
  return request;
}

/// With every kind of signature, so that the readers behind the check are reached.
http::Request with_signatures(http::Request request) {
  static const Hmac key{secret};
  static const Hmac standard_key = http::standard_keys(secret, http::Prefix::required).front();
  const std::string_view body = request.body;
  request.headers.insert(
      request.headers.begin(),
      {{"x-hub-signature-256", "sha256=" + to_hex(key.of({body}))},
       {"stripe-signature", "t=1000,v1=" + to_hex(key.of({signed_s, ".", body}))},
       {"webhook-id", "id"},
       {"webhook-timestamp", std::string{signed_s}},
       {"webhook-signature", http::standard_signature(standard_key, "id", signed_s, body)}});
  return request;
}

void check_hook(const inbox::Source& source, const http::Request& request) {
  const inbox::Verifier verifier{source};
  if (!verifier.screen(request))
    require(!accepted([&] { return verifier.verify(request, now), true; }));
  const http::Request genuine = with_signatures(request);
  verifier.verify(genuine, now);
  if (const auto event = accepted([&] { return inbox::read_hook(source, genuine); })) {
    validate(event->value().event);
  }
}

void check_texts(const http::Request& request) {
  static const admin::Guard guard{
      {.token = std::string{secret}, .hosts = {"ops.test"}, .on_loopback = true}};
  static_cast<void>(guard.refuse_stranger(request));
  require(!guard.has_token(request) || http::has_bearer(request, secret));
  require(http::percent_decoded(request.body).size() <= request.body.size());
  require(http::form_value(request.body, "payload").value_or("").size() <= request.body.size());
}

}  // namespace

void requests(std::string_view input) {
  const http::Request request = request_in(input);

  check_texts(request);
  for (const Type type : {Type::github, Type::stripe, Type::standard})
    check_hook(source_of(type), request);
  if (const auto event =
          accepted([&] { return inbox::read_hook(source_of(Type::token), request); })) {
    require(event->value().event.payload == inbox::without_byte_order_mark(request.body));
  }
  if (const auto posted = accepted([&] { return inbox::read_events(request); })) {
    for (const NewEvent& event : posted->events) validate(event);
  }
}

}  // namespace onceward::fuzz
