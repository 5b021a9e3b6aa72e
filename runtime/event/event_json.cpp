#include <algorithm>
#include <array>
#include <onceward/event_json.hpp>
#include <onceward/json.hpp>
#include <onceward/wording.hpp>
#include <optional>
#include <vector>

#include "runtime/event/event_format.hpp"

namespace onceward {
namespace {

constexpr auto event_keys = std::to_array<std::string_view>(
    {"tag", "payload", "id", "key", "group", "headers", "operation_id"});

class EventObject {
 public:
  explicit EventObject(std::string_view text) {
    // Any more have an unknown or a repeated key among these.
    constexpr std::size_t most_members = 2 * event_keys.size();
    json::each_member(text, [this](json::Member member) {
      if (members_.size() < most_members) members_.push_back(std::move(member));
    });
    // These two describe a delivery. Together they mark a line that `stdout` wrote.
    const bool printed = find("created_at") && find("attempt");
    for (const auto& [name, value] : members_) {
      if (printed && (name == "created_at" || name == "attempt")) continue;
      if (std::ranges::find(event_keys, name) == event_keys.end()) {
        throw InvalidInput{"unknown key " + in_quotes(name) + " in the event; " +
                           suggestion(name, event_keys)};
      }
      if (find(name)->data() != value.data()) {
        throw InvalidInput{"the event has " + in_quotes(name) + " twice; remove one"};
      }
    }
  }

  [[nodiscard]] std::string_view required(std::string_view name) const {
    if (const auto value = find(name)) return *value;
    throw InvalidInput{"the event has no " + in_quotes(name) +
                       R"(; the least is {"tag":"order.placed","payload":{}})"};
  }

  /// `null` counts as absent.
  [[nodiscard]] std::optional<std::string_view> optional(std::string_view name) const {
    const auto value = find(name);
    return value == "null" ? std::nullopt : value;
  }

 private:
  [[nodiscard]] std::optional<std::string_view> find(std::string_view name) const {
    for (const json::Member& member : members_) {
      if (member.name == name) return member.value;
    }
    return std::nullopt;
  }

  std::vector<json::Member> members_;
};

std::string read_string(std::string_view value, std::string_view name) {
  if (!value.starts_with('"')) {
    throw InvalidInput{in_quotes(name) + " must be a string; put its value in double quotes"};
  }
  try {
    return json::unquote(value);
  } catch (const json::Malformed& fault) {
    throw InvalidInput{in_quotes(name) + " is not a valid string: " + fault.what()};
  }
}

EventId read_id(std::string_view value) {
  const std::string text = read_string(value, "id");
  if (const auto id = EventId::parse(text)) return *id;
  throw InvalidInput{R"("id" must be a UUID, not )" + in_quotes(text) +
                     R"(; for a name of your own, use "operation_id")"};
}

Headers read_headers(std::string_view value) {
  if (!value.starts_with('{')) throw InvalidInput{R"("headers" must be an object of strings)"};
  Headers headers;
  json::each_member(value, [&](const json::Member& member) {
    const auto& [name, text] = member;
    detail::check_room_for_header(headers);
    if (!headers.emplace(name, read_string(text, "headers." + name)).second) {
      throw InvalidInput{"the event has the header " + in_quotes(name) + " twice; remove one"};
    }
  });
  return headers;
}

}  // namespace

void detail::check_room_for_header(const Headers& headers) {
  constexpr std::size_t least_header_bytes = std::string_view{R"("":"",)"}.size();
  if (headers.size() <= limits::headers_bytes / least_header_bytes) return;
  throw InvalidInput{"the headers are over the limit of " +
                     std::to_string(limits::headers_bytes >> 10U) + " KiB"};
}

NewEvent event_from_json(std::string_view object) {
  const EventObject given{object};
  NewEvent event{read_string(given.required("tag"), "tag"), std::string{given.required("payload")}};
  AppendOptions& options = event.options;
  if (const auto id = given.optional("id")) options.id = read_id(*id);
  if (const auto key = given.optional("key")) options.key = read_string(*key, "key");
  if (const auto group = given.optional("group")) options.group = read_string(*group, "group");
  if (const auto headers = given.optional("headers")) options.headers = read_headers(*headers);
  if (const auto operation = given.optional("operation_id")) {
    options.operation_id = read_string(*operation, "operation_id");
  }
  return event;
}

std::string event_to_json_line(const Event& event) {
  std::string line = R"({"id":")" + event.id.str();
  line += R"(","tag":)" + json::quote(event.tag);
  line += R"(,"key":)" + (event.key ? json::quote(*event.key) : "null");
  if (event.group) line += R"(,"group":)" + json::quote(*event.group);
  line += R"(,"created_at":)" + std::to_string(event.created_at.time_since_epoch().count());
  line += R"(,"attempt":)" + std::to_string(event.attempt);
  line += R"(,"headers":{)";
  for (const auto& [name, value] : event.headers) {
    if (line.back() != '{') line += ',';
    line += json::quote(name) + ":" + json::quote(value);
  }
  line += R"(},"payload":)";
  line += json::minify(event.payload);
  line += "}\n";
  return line;
}

}  // namespace onceward
