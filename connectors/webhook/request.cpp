#include "connectors/webhook/request.hpp"

#include <spdlog/fmt/fmt.h>

#include <onceward/json.hpp>

#include "connectors/http/event_data.hpp"
#include "connectors/http/exchange.hpp"
#include "connectors/http/text.hpp"

namespace onceward::webhook {
namespace {

std::string_view header_of(const Event& event, const char* name) {
  const auto found = event.headers.find(name);
  return found == event.headers.end() ? std::string_view{} : found->second;
}

// Anyone who appends can set the header, so the payload must bear it out.
bool holds_bytes(const Event& event) {
  if (header_of(event, http::data_encoding_header) != "base64") return false;
  try {
    return http::is_base64(json::unquote(http::trimmed(event.payload)));
  } catch (const json::Malformed&) {
    return false;
  }
}

/// The members of a CloudEvent up to its data's value. Data that came as a CloudEvent keeps its
/// type.
std::string data_members(const Event& event) {
  std::string_view type = header_of(event, http::data_type_header);
  const auto typed = [&] { return R"("datacontenttype":)" + json::quote(type) + ','; };
  if (holds_bytes(event)) return (type.empty() ? "" : typed()) + R"("data_base64":)";
  // The data of any type but JSON must be a string.
  const bool fits = http::is_json_type(http::bare_media_type(type)) ||
                    http::trimmed(event.payload).starts_with('"');
  if (type.empty() || !fits) type = "application/json";
  return typed() + R"("data":)";
}

}  // namespace

RequestWriter::RequestWriter(const Options& options)
    : format_{options.format}, source_{options.source} {
  if (options.secret) keys_ = http::standard_keys(*options.secret, http::Prefix::required);
  if (options.token) token_ = http::token_in(*options.token);
}

Request RequestWriter::write(const Delivery& delivery, Timestamp now) const {
  std::string body = body_of(delivery.event());
  const std::string id = delivery.event().id.str();
  const std::string timestamp =
      std::to_string(std::chrono::floor<std::chrono::seconds>(now).time_since_epoch().count());
  std::vector<std::string> headers{
      format_ == Format::standard ? "Content-Type: application/json"
                                  : "Content-Type: application/cloudevents+json; charset=utf-8",
      "Idempotency-Key: " + delivery.idempotency_key(), "webhook-id: " + id,
      "webhook-timestamp: " + timestamp};
  if (!keys_.empty()) {
    std::string& signatures = headers.emplace_back("webhook-signature:");
    for (const http::Hmac& key : keys_) {
      signatures += " " + http::standard_signature(key, id, timestamp, body);
    }
  }
  if (token_) headers.push_back("Authorization: Bearer " + *token_);
  for (const auto& [given, value] : delivery.event().headers) {
    const std::string name = http::lower_case(given);
    if ((name == "traceparent" || name == "tracestate") && http::is_trace_value(value)) {
      headers.push_back(name + ": " + value);
    }
  }
  return {std::move(headers), std::move(body)};
}

std::string RequestWriter::body_of(const Event& event) const {
  const std::string type = json::quote(event.tag);
  const std::string time = format_time(event.created_at);
  if (format_ == Format::standard) {
    return fmt::format(R"({{"type":{},"timestamp":"{}","data":{}}})", type, time, event.payload);
  }
  return fmt::format(
      R"({{"type":{},"specversion":"1.0","id":"{}","source":{},"time":"{}"{},{}{}}})", type,
      event.id.str(), json::quote(source_), time,
      event.key ? R"(,"partitionkey":)" + json::quote(*event.key) : "", data_members(event),
      event.payload);
}

}  // namespace onceward::webhook
