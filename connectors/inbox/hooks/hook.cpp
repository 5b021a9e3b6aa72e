#include "connectors/inbox/hooks/hook.hpp"

#include <algorithm>
#include <onceward/wording.hpp>

#include "connectors/http/text.hpp"
#include "connectors/inbox/hooks/body_hash.hpp"
#include "connectors/inbox/hooks/standard_headers.hpp"
#include "connectors/inbox/reading.hpp"
#include "runtime/base/bytes.hpp"
#include "runtime/event/names.hpp"

namespace onceward::inbox {
namespace {

using Type = Source::Type;

std::string required_header(const http::Request& request, std::string_view name) {
  const std::string_view value = request.header(name).value_or("");
  if (value.empty()) throw InvalidInput{"the request has no header " + std::string{name}};
  return std::string{value};
}

/// Empty unless the member is a string, or with `or_number` a number.
std::string name_in(std::span<const json::Member> body, std::string_view name, bool or_number) {
  const std::string_view value = value_of(body, name).value_or("null");
  const bool number = value.find_first_of("-0123456789") == 0;
  return value.starts_with('"') || (or_number && number) ? text_of(value) : "";
}

std::string required_in(std::span<const json::Member> body, std::string_view name) {
  std::string text = name_in(body, name, false);
  if (text.empty()) throw InvalidInput{"the body has no string " + in_quotes(name)};
  return text;
}

struct Hook {
  std::string type;
  std::string id;  ///< Only a token source's may be empty.
  std::string payload;
  bool numbered = false;  ///< The id 1 is another than the id "1".
};

Hook read_github(const http::Request& request) {
  std::string_view json = without_byte_order_mark(request.body);
  std::optional<std::string> field;
  if (request.media_type() == http::form_type && !opens_with(json, '{')) {
    field = http::form_value(json, "payload");
    if (!field) throw InvalidInput{R"(the form has no field "payload")"};
    json = without_byte_order_mark(*field);
  }
  return {required_header(request, "x-github-event"), required_header(request, "x-github-delivery"),
          std::string{json}};
}

Hook read_any(const Source& source, const http::Request& request) {
  if (source.type == Type::github) return read_github(request);
  const std::string_view json = without_byte_order_mark(request.body);
  const bool any_json = source.type != Type::stripe && !opens_with(json, '{');
  if (any_json) json::check(json);
  const auto body = any_json ? std::vector<json::Member>{} : members_named(json, {"type", "id"});
  if (source.type == Type::stripe) {
    return {required_in(body, "type"), required_in(body, "id"), std::string{json}};
  }
  std::string type = name_in(body, "type", false);
  if (type.empty()) type = "event";
  if (source.type == Type::standard) {
    return {type, required_header(request, standard_headers_of(request).id), std::string{json}};
  }
  const std::string id = name_in(body, "id", true);
  return {type, id, std::string{json}, id != name_in(body, "id", false)};
}

struct Keys {
  std::optional<std::string> present{};
  std::optional<std::string> former{};
};

Keys keys_of(const Source& source, const Hook& hook, const http::Request& request) {
  const std::string scope = "hook:" + source.name;
  std::optional<std::string> by_id;
  if (!hook.id.empty()) {
    by_id = dedup_key(hook.numbered ? "hook-number:" + source.name : scope, hook.id);
  }
  // A token source's id may well be that of an order or a job, which has many events.
  if (by_id && (source.type != Type::token || source.dedup == Source::Dedup::id)) {
    return {by_id};
  }
  // A sender that gives keys can mean the same body twice.
  const bool by_body = !hook_key_of(request);
  if (by_id && !by_body) return {.former = by_id};
  const BodyHashes hashes = body_hashes(source.name, hook.payload);
  Keys keys{.former = by_id.value_or(dedup_key(scope, hashes.rounded))};
  if (by_body) keys.present = dedup_key(scope, hashes.exact);
  if (keys.former == keys.present) keys.former.reset();
  return keys;
}

bool wants(const Source& source, std::string_view type) {
  const auto matches = [&](std::string_view wanted) { return detail::matches(wanted, type); };
  return source.types.empty() || std::ranges::any_of(source.types, matches);
}

}  // namespace

std::optional<Received> read_hook(const Source& source, const http::Request& request) {
  Hook hook = read_any(source, request);
  if (!wants(source, hook.type)) return std::nullopt;
  Keys keys = keys_of(source, hook, request);
  NewEvent event{source.name + "." + hook.type,
                 std::move(hook.payload),
                 {.operation_id = std::move(keys.present)}};
  complete(event, request);
  return Received{std::move(event), std::move(keys.former)};
}

std::string identity_of(const Received& hook) {
  const std::optional<std::string>& id = hook.event.options.operation_id;
  return detail::sha256(hook.event.tag) + (id ? *id : body_hash("", hook.event.payload));
}

}  // namespace onceward::inbox
