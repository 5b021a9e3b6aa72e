// OTLP's JSON is that of Protocol Buffers, but for ids in hex and enumerations as numbers.

#include "connectors/trace/otlp/record.hpp"

#include <spdlog/fmt/fmt.h>

#include <charconv>
#include <onceward/json.hpp>

#include "connectors/trace/w3c.hpp"

namespace onceward::trace {
namespace {

constexpr int producer_kind = 4;
constexpr int consumer_kind = 5;
constexpr int error_status = 2;

/// Ends a list or an object, each of whose items was written with a comma after it.
void close_with(std::string& out, char bracket) {
  if (out.back() == ',') out.pop_back();
  out += bracket;
}

void write_attributes(std::string& out, std::span<const Attribute> attributes) {
  for (const auto& [name, value] : attributes) {
    out.append(R"({"key":)").append(json::quote(name));
    if (const auto* text = std::get_if<std::string>(&value)) {
      out.append(R"(,"value":{"stringValue":)").append(json::quote(*text)).append("}},");
    } else {
      out += fmt::format(R"(,"value":{{"intValue":"{}"}}}},)", std::get<std::int64_t>(value));
    }
  }
}

/// Begins the object of a span or of a link.
void write_context(std::string& out, const Context& context) {
  out += fmt::format(R"({{"traceId":"{}","spanId":"{}",)", hex_of(context.trace_id),
                     hex_of(context.span_id));
  if (!context.state.empty()) out += R"("traceState":)" + json::quote(context.state) + ',';
}

void write_links(std::string& out, const Record& record) {
  out += R"("links":[)";
  for (const Context& link : record.start.links) {
    write_context(out, link);
    close_with(out, '}');
    out += ',';
  }
  close_with(out, ']');
  out += fmt::format(R"(,"droppedLinksCount":{},)", record.dropped_links);
}

void write_span(std::string& out, const Record& record) {
  const SpanStart& start = record.start;
  write_context(out, record.context);
  if (start.parent) out += fmt::format(R"("parentSpanId":"{}",)", hex_of(start.parent->span_id));
  if (!start.links.empty()) write_links(out, record);
  if (const auto& error = record.end.error) {
    out +=
        fmt::format(R"("status":{{"code":{},"message":{}}},)", error_status, json::quote(*error));
  }
  const std::chrono::nanoseconds began = record.started_at.time_since_epoch();
  out += fmt::format(
      R"("name":{},"kind":{},"startTimeUnixNano":"{}","endTimeUnixNano":"{}","attributes":[)",
      json::quote(start.name),
      start.kind == SpanStart::Kind::producer ? producer_kind : consumer_kind, began.count(),
      (began + record.length).count());
  write_attributes(out, start.attributes);
  write_attributes(out, record.end.attributes);
  close_with(out, ']');
  out += "},";
}

std::string_view member_of(std::string_view object, std::string_view name) {
  for (const json::Member& member : json::members(object)) {
    if (member.name == name) return member.value;
  }
  return "{}";
}

}  // namespace

std::string resource_json(const ExporterOptions& options) {
  std::vector<Attribute> attributes{{"service.name", options.service_name}};
  for (const auto& [name, value] : options.resource_attributes) {
    if (name != "service.name") attributes.push_back({name, value});
  }
  std::string out = R"({"attributes":[)";
  write_attributes(out, attributes);
  close_with(out, ']');
  return out + '}';
}

std::string request_json(std::string_view resource, std::span<const Record> records) {
  std::string out = R"({"resourceSpans":[{"resource":)";
  out.append(resource).append(R"(,"scopeSpans":[{"scope":{"name":"onceward"},"spans":[)");
  for (const Record& record : records) write_span(out, record);
  close_with(out, ']');
  out += "}]}]}";
  return out;
}

std::size_t rejected_in(std::string_view response) {
  try {
    std::string_view count = member_of(member_of(response, "partialSuccess"), "rejectedSpans");
    // A 64-bit number may be written as a string.
    if (count.starts_with('"')) count.remove_prefix(1);
    std::size_t rejected = 0;
    std::from_chars(count.data(), count.data() + count.size(), rejected);
    return rejected;
  } catch (const json::Malformed&) {
    return 0;
  }
}

}  // namespace onceward::trace
