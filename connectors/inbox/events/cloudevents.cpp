#include "connectors/inbox/events/cloudevents.hpp"

#include <onceward/wording.hpp>
#include <utility>

#include "connectors/http/event_data.hpp"
#include "connectors/http/signing.hpp"
#include "connectors/http/text.hpp"
#include "connectors/inbox/reading.hpp"
#include "runtime/event/event_format.hpp"

namespace onceward::inbox {
namespace {

const std::string prefix = "ce-";

void add_attribute(Headers& headers, const std::string& name, std::string value) {
  detail::check_room_for_header(headers);
  if (headers.emplace(prefix + name, std::move(value)).second) return;
  throw InvalidInput{"the CloudEvent has " + in_quotes(name) + " twice; remove one"};
}

const std::string& required(const Headers& headers, const std::string& name) {
  const auto found = headers.find(prefix + name);
  if (found != headers.end() && !found->second.empty()) return found->second;
  throw InvalidInput{"the CloudEvent has no " + in_quotes(name) +
                     "; it needs specversion, id, source and type"};
}

NewEvent make_event(Headers headers, std::string payload) {
  if (const std::string& version = required(headers, "specversion"); version != "1.0") {
    throw InvalidInput{"the CloudEvent's specversion is " + in_quotes(version) +
                       R"(; only "1.0" is understood)"};
  }
  NewEvent event{required(headers, "type"), std::move(payload)};
  // The quotes keep the end of the source from passing for the start of the id.
  event.options.operation_id = dedup_key(
      "cloudevent", json::quote(required(headers, "source")) + ":" + required(headers, "id"));
  if (const auto key = headers.find("ce-partitionkey"); key != headers.end()) {
    event.options.key = key->second;
  }
  if (const auto parent = headers.find("ce-traceparent"); parent != headers.end()) {
    headers.emplace("traceparent", parent->second);
    if (const auto state = headers.find("ce-tracestate"); state != headers.end()) {
      headers.emplace("tracestate", state->second);
    }
  }
  event.options.headers = std::move(headers);
  return event;
}

bool is_json(std::string_view text) {
  try {
    json::check(text);
    return true;
  } catch (const json::Malformed&) {
    return false;
  }
}

std::string payload_of(const http::Request& request, Headers& headers) {
  if (request.body.empty()) return "null";
  const std::string type = request.media_type();
  const std::string_view unmarked = without_byte_order_mark(request.body);
  if (http::is_json_type(type)) {
    json::check(unmarked);
    return std::string{unmarked};
  }
  // A form is what curl says that it sends, unless it is told otherwise.
  if ((type.empty() || type == http::form_type) && is_json(unmarked)) return std::string{unmarked};
  if (std::string text = json::quote(request.body);
      type != "application/octet-stream" && json::unquote(text) == request.body) {
    return text;
  }
  headers.emplace(http::data_encoding_header, "base64");
  return '"' + http::to_base64(request.body) + '"';
}

// The HTTP binding has the quotes undone first, and then one round of percent-encoding.
std::string attribute_in(std::string_view value) {
  const std::optional<http::Quoted> quoted = http::leading_quoted(value);
  return http::percent_decoded(quoted && quoted->rest.empty() ? std::string_view{quoted->text}
                                                              : value);
}

}  // namespace

bool is_cloudevent_header(const http::Header& header) { return header.name.starts_with(prefix); }

NewEvent from_binary_cloudevent(const http::Request& request) {
  Headers headers;
  for (const http::Header& header : request.headers) {
    if (!is_cloudevent_header(header)) continue;
    add_attribute(headers, header.name.substr(prefix.size()), attribute_in(header.value));
  }
  if (const auto type = request.header("content-type")) {
    headers.emplace(http::data_type_header, *type);
  }
  std::string payload = payload_of(request, headers);
  return make_event(std::move(headers), std::move(payload));
}

NewEvent from_structured_cloudevent(std::string_view object) {
  std::optional<json::Member> data;
  Headers headers;
  json::each_member(object, [&](const json::Member& member) {
    if (member.value == "null") return;
    if (member.name != "data" && member.name != "data_base64") {
      add_attribute(headers, member.name, text_of(member.value));
    } else if (std::exchange(data, member)) {
      throw InvalidInput{R"(the CloudEvent has its data twice; give one "data" or "data_base64")"};
    }
  });
  const bool encoded = data && data->name == "data_base64";
  if (encoded && (!data->value.starts_with('"') || !http::is_base64(text_of(data->value)))) {
    throw InvalidInput{
        R"(the CloudEvent's "data_base64" must be a string of base64, with its padding and no line break)"};
  }
  if (encoded) headers.emplace(http::data_encoding_header, "base64");
  return make_event(std::move(headers), std::string{data ? data->value : "null"});
}

}  // namespace onceward::inbox
