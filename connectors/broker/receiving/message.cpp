#include "connectors/broker/receiving/message.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <onceward/broker.hpp>
#include <onceward/json.hpp>
#include <onceward/wording.hpp>

#include "connectors/http/signing.hpp"
#include "connectors/http/text.hpp"
#include "connectors/inbox/events/cloudevents.hpp"
#include "connectors/inbox/reading.hpp"
#include "runtime/base/bytes.hpp"
#include "runtime/base/text/text.hpp"

namespace onceward::broker {
namespace {

/// Of a body that the store cannot hold, a dead letter keeps this much.
constexpr std::size_t remains_bytes = std::size_t{16} * 1024;

bool is_text(std::string_view bytes) {
  return detail::is_utf8(bytes) && bytes.find('\0') == std::string_view::npos;
}

std::string as_text(std::string_view bytes) {
  if (is_text(bytes)) return std::string{bytes};
  return escaped(bytes, [](unsigned char byte) { return byte < ' ' || byte > '~' || byte == '%'; });
}

bool is_name(std::string_view bytes) {
  return !bytes.empty() && bytes.size() <= limits::name_bytes && is_text(bytes);
}

/// Kafka's keys are often binary. A digest keeps the same messages in order.
std::optional<std::string> as_name(const std::optional<std::string>& bytes) {
  if (!bytes || bytes->empty()) return std::nullopt;
  return is_name(*bytes) ? *bytes : "sha256:" + detail::to_hex(detail::sha256(*bytes));
}

/// Of a name that comes twice the last counts, as in Kafka's clients. Some clients write the
/// headers of a standard in capitals.
Headers event_headers(const MessageHeaders& given) {
  Headers headers;
  for (const auto& [name, value] : given) {
    const std::string lower = http::lower_case(name);
    const bool is_standard = lower == "traceparent" || lower == "tracestate" ||
                             lower == media_type_header || lower.starts_with(attribute_prefix);
    headers.insert_or_assign(as_text(is_standard ? lower : name), as_text(value));
  }
  return headers;
}

std::optional<std::string> value_in(const Headers& headers, std::string_view name) {
  const auto found = headers.find(name);
  if (found == headers.end() || found->second.empty()) return std::nullopt;
  return found->second;
}

std::optional<std::string> take_from(Headers& headers, const std::string& name) {
  std::optional<std::string> value = value_in(headers, name);
  headers.erase(name);
  return value;
}

/// Gives a structured CloudEvent's data, and adds its attributes to `headers`.
std::string unpack(std::string_view body, Headers& headers) {
  NewEvent event = inbox::from_structured_cloudevent(body);
  headers.erase(media_type_header);
  event.options.headers.merge(headers);
  headers = std::move(event.options.headers);
  return std::move(event.payload);
}

/// Throws `InvalidInput`.
std::string payload_of(const Message& message, Headers& headers) {
  const std::string_view body = inbox::without_byte_order_mark(message.body);
  if (body.empty() && headers.contains("ce-specversion")) return "null";
  try {
    json::check(body);
  } catch (const json::Malformed& error) {
    throw InvalidInput{fmt::format("its body is not JSON: {} (at byte {})", error.what(),
                                   error.offset_bytes() + 1)};
  }
  const std::string type = http::bare_media_type(value_in(headers, media_type_header).value_or(""));
  return type == "application/cloudevents+json" ? unpack(body, headers) : std::string{body};
}

/// Each pass through a source adds its name to the type, and each publisher gives a new id. One
/// such name may be chance, or that of a source in another database. Throws `InvalidInput`.
void check_no_loop(std::string_view source, const Headers& headers) {
  if (!EventId::parse(value_in(headers, id_header).value_or(""))) return;
  const std::string type = value_in(headers, tag_header).value_or("");
  if (std::ranges::count(http::split(type, "."), source) < 2) return;
  throw InvalidInput{fmt::format(
      "it goes in a loop. A subscriber publishes the events of the source {0} to where that reads; "
      "give that subscriber tags that do not match {0}.*",
      source)};
}

/// What tells the message from others with the same channel, type, key, group and payload.
std::string identity_of(const Message& message, const Headers& headers) {
  // As it came, since the escapes of a binary id could also be another id's text.
  const auto own = std::ranges::find(message.headers.rbegin(), message.headers.rend(), id_header,
                                     &MessageHeaders::value_type::first);
  if (own != message.headers.rend() && !own->second.empty()) return "id " + own->second;
  const std::optional<std::string> source = value_in(headers, "ce-source");
  if (const auto id = value_in(headers, "ce-id"); id && source) {
    return "cloudevent " + json::quote(*source) + *id;
  }
  if (const auto id = value_in(headers, "Nats-Msg-Id")) return "nats " + *id;
  // The time tells the places of a topic or stream from those of a former one of that name.
  return fmt::format("place {} {}", message.place, message.time);
}

/// The event with no payload yet. It may have a tag or headers that are too long.
NewEvent outline_of(std::string_view source, const Message& message, Headers headers,
                    std::string_view content) {
  const std::string channel = as_text(message.channel);
  const std::string type =
      take_from(headers, tag_header).value_or(value_in(headers, "ce-type").value_or(channel));
  NewEvent event{fmt::format("{}.{}", source, type), {}};
  event.options.key = as_name(message.key ? message.key : value_in(headers, "ce-partitionkey"));
  event.options.group = as_name(take_from(headers, group_header));
  std::string digests;
  for (const std::string& part :
       {channel, type, event.options.key.value_or(""), event.options.group.value_or(""),
        identity_of(message, headers)}) {
    digests += detail::sha256(part);
  }
  digests += detail::sha256(content);
  event.options.operation_id =
      fmt::format("{}:{}", source, detail::to_hex(detail::sha256(digests)));
  event.options.headers = std::move(headers);
  return event;
}

/// `body` is what is kept of the message's.
Arrival dead_letter(std::string_view source, NewEvent event, const Message& message,
                    std::string_view body, std::string_view cause) {
  if (!is_name(event.tag)) event.tag = fmt::format("{}.unreadable", source);
  // A dead letter would hold back its key, whose later messages are of use without this one.
  if (event.options.key) event.options.headers[key_header] = *std::exchange(event.options.key, {});
  Arrival::Defect defect{detail::storable(fmt::format("the message at {} is no event, as {}",
                                                      printable(message.place), cause)),
                         is_text(body) ? std::string{body} : "base64:" + http::to_base64(body)};
  // The store thus refuses a body that it could not hold, before the row is given that.
  event.payload = json::quote(defect.body);
  return {std::move(event), std::move(defect)};
}

}  // namespace

void validate_source_name(std::string_view name) {
  constexpr std::size_t most_bytes = 64;
  constexpr std::string_view allowed =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_";
  if (name.empty() || name.size() > most_bytes || name == "onceward" ||
      name.find_first_not_of(allowed) != std::string_view::npos) {
    throw InvalidInput{"a source's name starts its events' tags, so " + in_quotes(name) +
                       R"( must be 1 to 64 letters, digits, - and _, and not "onceward")"};
  }
}

Arrival arrival_of(std::string_view source, const Message& message) {
  Headers headers = event_headers(message.headers);
  std::optional<Arrival> arrival;
  try {
    check_no_loop(source, headers);
    std::string payload = payload_of(message, headers);
    arrival.emplace(outline_of(source, message, std::move(headers), payload));
    arrival->event.payload = std::move(payload);
  } catch (const InvalidInput& error) {
    arrival = dead_letter(source,
                          outline_of(source, message, event_headers(message.headers), message.body),
                          message, message.body, error.what());
  }
  try {
    validate(arrival->event);
  } catch (const InvalidInput& error) {
    return remains_of(source, message, error.what());
  }
  return std::move(*arrival);
}

Arrival remains_of(std::string_view source, const Message& message, std::string_view cause) {
  NewEvent event = outline_of(source, message, event_headers(message.headers), message.body);
  event.options.headers.clear();
  const bool is_cut = message.body.size() > remains_bytes;
  return dead_letter(source, std::move(event), message,
                     std::string_view{message.body}.substr(0, remains_bytes),
                     fmt::format("{}. This row lacks its headers{}", cause,
                                 is_cut ? ", and has only the first 16 KiB of its body" : ""));
}

}  // namespace onceward::broker
