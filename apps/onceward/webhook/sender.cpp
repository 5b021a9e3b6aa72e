#include "sender.hpp"

#include <algorithm>
#include <onceward/json.hpp>
#include <onceward/operations.hpp>

#include "../http/exchange.hpp"
#include "../input.hpp"
#include "../message.hpp"
#include "../secret.hpp"

namespace onceward::cli::webhook {
namespace {

using Format = WebhookConfig::Format;

/// So that an endpoint's mistake cannot put an event off for good.
constexpr Duration longest_retry_after = std::chrono::days{1};

std::optional<std::string> readable(const std::optional<Placed<std::string>>& file) {
  if (!file) return std::nullopt;
  located(file->place, [&] { const Input opened{file->value}; });
  return file->value;
}

std::optional<std::string> read_token(const std::optional<Placed<std::string>>& variable) {
  if (!variable) return std::nullopt;
  std::string token = read_secret(*variable);
  if (http::fits_header(token)) return token;
  throw InvalidInput{variable->place + "the environment variable " + variable->value +
                     " has a control character; a token is one line"};
}

std::string seconds_now() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return std::to_string(std::chrono::floor<std::chrono::seconds>(now).count());
}

}  // namespace

Sender::Sender(const WebhookConfig& config)
    : format_{config.format},
      source_{json::quote(config.source)},
      keys_{config.secret_env ? read_standard_keys(*config.secret_env) : std::vector<Hmac>{}},
      token_{read_token(config.token_env)},
      client_{config.url, readable(config.ca_file)} {}

void Sender::deliver(const Delivery& delivery) {
  const std::string body = body_of(delivery.event());
  Answer answer = client_.post(headers_of(delivery, body), body, delivery.stop_token());
  if (answer.status / 100 != 2) fail(std::move(answer));
}

std::string Sender::body_of(const Event& event) const {
  std::string body = R"({"type":)" + json::quote(event.tag);
  body.reserve(event.payload.size() + 512);
  if (format_ == Format::standard) {
    body += R"(,"timestamp":")" + format_time(event.created_at) + '"';
  } else {
    body += R"(,"specversion":"1.0","id":")" + event.id.str() + R"(","source":)" + source_;
    body += R"(,"time":")" + format_time(event.created_at) + '"';
    if (event.key) body += R"(,"partitionkey":)" + json::quote(*event.key);
    body += R"(,"datacontenttype":"application/json")";
  }
  body.append(R"(,"data":)").append(event.payload).append("}");
  return body;
}

std::vector<std::string> Sender::headers_of(const Delivery& delivery, std::string_view body) const {
  const std::string id = delivery.event().id.str();
  const std::string timestamp = seconds_now();
  std::vector<std::string> headers{
      format_ == Format::standard ? "Content-Type: application/json"
                                  : "Content-Type: application/cloudevents+json; charset=utf-8",
      "Idempotency-Key: " + delivery.idempotency_key(), "webhook-id: " + id,
      "webhook-timestamp: " + timestamp};
  if (!keys_.empty()) {
    std::string& signatures = headers.emplace_back("webhook-signature:");
    for (const Hmac& key : keys_) signatures += " " + standard_signature(key, id, timestamp, body);
  }
  if (token_) headers.push_back("Authorization: Bearer " + *token_);
  for (const auto& [given, value] : delivery.event().headers) {
    const std::string name = http::lower_case(given);
    if ((name == "traceparent" || name == "tracestate") && http::is_trace_value(value)) {
      headers.push_back(name + ": " + value);
    }
  }
  return headers;
}

void Sender::fail(Answer answer) const {
  // An endpoint may echo the request's headers, and this text is stored and logged.
  if (token_) answer.start.resize(std::min(answer.start.find(*token_), answer.start.size()));
  std::string reason = "the endpoint answered " + std::to_string(answer.status);
  if (answer.status / 100 == 3) reason += ", and redirects are not followed";
  if (const std::string_view start = http::trimmed(answer.start); !start.empty()) {
    reason.append(": ").append(start);
  }
  if (answer.status == 410) throw PermanentError{reason};
  if (answer.retry_after) {
    throw RetryAfter{std::min(*answer.retry_after, longest_retry_after), reason};
  }
  throw Error{reason};
}

}  // namespace onceward::cli::webhook
