#pragma once

#include <onceward/http.hpp>
#include <string>
#include <string_view>

/// The responses and the checks of headers that the connectors share.
namespace onceward::http {

inline constexpr std::string_view form_type = "application/x-www-form-urlencoded";

Response json_response(std::string body, int status = 200);

/// 401, asking for a bearer token.
Response unauthorized(std::string_view detail);

/// 405, naming the methods in `allowed`.
Response method_not_allowed(std::string_view allowed);

/// A problem that asks for a retry in a second.
Response try_again(std::string_view detail, int status = 503);

/// Whether a request that got this status would get it again. 409 and 5xx ask for a retry.
constexpr bool is_refusal(int status) { return status / 100 == 4 && status != 409; }

/// `service`, with a `handle` that screens the request itself, as a user may call it directly.
Service self_screening(Service service);

/// Tells the service's `on_refusal` of a refusal that is not its own, and gives that back.
Response reported(const Service& service, const Request& request, Response refusal);

/// Has such a service answer a request from the user's own server, within its limits on a body and
/// on the wait.
Response call(const Service& service, Request request);

/// Compares in a time that depends on the lengths alone.
bool same_secret(std::string_view given, std::string_view expected);

/// Whether the request has `Authorization: Bearer` and that token. An empty token matches nothing.
bool has_bearer(const Request& request, std::string_view token);

/// Whether `text` can be a header's value as it is: it has no control character.
bool fits_header(std::string_view text);

/// Whether `text` is fit to pass on as `traceparent` or `tracestate`: short, and printable ASCII.
bool is_trace_value(std::string_view text);

}  // namespace onceward::http
