#include "connectors/http/server/body_limit.hpp"

#include <algorithm>

#include "connectors/http/exchange.hpp"

namespace onceward::http {
namespace {

/// Of `%XX`, which stands for one byte.
constexpr std::size_t escape_bytes = 3;

}  // namespace

std::size_t most_body_bytes(const Service& service, const Request& head) {
  const Limits& limits = service.limits;
  if (std::ranges::count(service.form_paths, head.path) == 0 || head.media_type() != form_type) {
    return limits.body_bytes;
  }
  // A body that could never be in flight is too long, and not one to try again.
  const std::size_t room_bytes =
      limits.in_flight_bytes - std::min(limits.in_flight_bytes, 2 * limits.header_bytes);
  return std::max(limits.body_bytes,
                  std::min(limits.body_bytes, room_bytes / escape_bytes) * escape_bytes);
}

bool has_long_body(const Service& service, const Request& request) {
  const std::string& body = request.body;
  if (body.size() <= service.limits.body_bytes) return false;
  if (body.size() > most_body_bytes(service, request)) return true;
  const auto escapes = static_cast<std::size_t>(std::ranges::count(body, '%'));
  return body.size() > service.limits.body_bytes + escapes * (escape_bytes - 1);
}

}  // namespace onceward::http
