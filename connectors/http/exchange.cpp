#include "connectors/http/exchange.hpp"

#include <openssl/crypto.h>

#include <algorithm>
#include <boost/beast/core/string.hpp>
#include <boost/beast/http/status.hpp>
#include <future>
#include <onceward/json.hpp>

#include "connectors/http/server/body_limit.hpp"
#include "connectors/http/server/refusals.hpp"
#include "connectors/http/text.hpp"

namespace onceward::http {
namespace {

Response with_header(Response response, Header header) {
  response.headers.push_back(std::move(header));
  return response;
}

}  // namespace

std::optional<std::string_view> Request::header(std::string_view name) const {
  const auto found = std::ranges::find_if(
      headers, [&](const Header& each) { return boost::beast::iequals(each.name, name); });
  if (found == headers.end()) return std::nullopt;
  return found->value;
}

std::string Request::media_type() const {
  return bare_media_type(header("content-type").value_or(""));
}

Response problem(int status, std::string_view detail) {
  namespace beast = boost::beast::http;
  const std::string_view title = beast::obsolete_reason(beast::int_to_status(status));
  return {status, "application/problem+json",
          R"({"title":)" + json::quote(title) + R"(,"status":)" + std::to_string(status) +
              R"(,"detail":)" + json::quote(detail) + "}"};
}

Response json_response(std::string body, int status) {
  return {status, "application/json", std::move(body)};
}

Response unauthorized(std::string_view detail) {
  return with_header(problem(401, detail), {"WWW-Authenticate", "Bearer"});
}

Response method_not_allowed(std::string_view allowed) {
  return with_header(problem(405, "this route takes only " + std::string{allowed}),
                     {"Allow", std::string{allowed}});
}

Response try_again(std::string_view detail, int status) {
  return with_header(problem(status, detail), {"Retry-After", "1"});
}

Service self_screening(Service service) {
  service.handle = [screen = service.screen, handle = service.handle](Request request,
                                                                      Reply reply) {
    for (Header& header : request.headers) header.name = lower_case(header.name);
    if (std::optional<Response> refusal = screen(request)) return reply(std::move(*refusal));
    handle(std::move(request), std::move(reply));
  };
  return service;
}

Response reported(const Service& service, const Request& request, Response refusal) {
  try {
    if (service.on_refusal) service.on_refusal(request, refusal);
  } catch (const std::exception&) {
    // Ignored: the client is owed its answer all the same.
  }
  return refusal;
}

Response call(const Service& service, Request request) {
  const Limits& limits = service.limits;
  if (has_long_body(service, request))
    return reported(service, request, refusal::long_body(limits));
  auto answer = std::make_shared<std::promise<Response>>();
  std::future<Response> awaited = answer->get_future();
  service.handle(std::move(request), [answer = std::move(answer)](Response response) {
    answer->set_value(std::move(response));
  });
  const bool answered = awaited.wait_for(limits.answer_timeout) == std::future_status::ready;
  return answered ? awaited.get() : refusal::slow_handler(limits);
}

bool same_secret(std::string_view given, std::string_view expected) {
  return given.size() == expected.size() &&
         CRYPTO_memcmp(given.data(), expected.data(), given.size()) == 0;
}

bool has_bearer(const Request& request, std::string_view token) {
  constexpr std::string_view scheme = "bearer ";
  const std::string_view given = request.header("authorization").value_or("");
  return !token.empty() && lower_case(given.substr(0, scheme.size())) == scheme &&
         same_secret(trimmed(given.substr(scheme.size())), token);
}

bool fits_header(std::string_view text) {
  return std::ranges::none_of(text, [](unsigned char c) { return c < ' ' || c == 0x7f; });
}

bool is_trace_value(std::string_view text) {
  constexpr std::size_t most_bytes = 512;
  return !text.empty() && text.size() <= most_bytes &&
         std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; });
}

}  // namespace onceward::http
