#include "runtime/event/event_format.hpp"

#include <spdlog/fmt/fmt.h>

#include <onceward/dead_letter.hpp>
#include <onceward/json.hpp>
#include <onceward/validate.hpp>

#include "runtime/base/text/text.hpp"
#include "runtime/event/names.hpp"

namespace onceward {
namespace {

void check_content(std::string_view tag, const std::optional<std::string>& key,
                   std::string_view payload) {
  // The tag of an event for `on_dead` has all of another after its prefix.
  if (tag.starts_with(detail::on_dead_prefix)) tag.remove_prefix(detail::on_dead_prefix.size());
  detail::check_name("tag", tag);
  if (key) detail::check_name("ordering key", *key);
  try {
    json::check(payload);
  } catch (const json::Malformed& error) {
    throw InvalidInput{fmt::format("the payload is not valid JSON: {} (at byte {})", error.what(),
                                   error.offset_bytes() + 1)};
  }
}

void check_delay(std::string_view what, Duration delay) {
  if (delay >= Duration::zero() && delay <= limits::duration) return;
  throw InvalidInput{fmt::format("the {} is {}; it must be from 0s to {}", what,
                                 format_duration(delay), format_duration(limits::duration))};
}

void check_timer(const AppendOptions& options) {
  if (options.max_delay) check_delay("max delay", *options.max_delay);
  if (options.timer) validate_timer(*options.timer);
  if (options.max_delay && !options.timer) {
    throw InvalidInput{"only a timer has a max delay; name the timer, or leave the max delay out"};
  }
  if (options.timer && options.id) {
    throw InvalidInput{
        "a timer's event cannot have an id of its own; to set the timer only once, give it an "
        "operation id"};
  }
}

}  // namespace

void validate_timer(std::string_view name) { detail::check_name("timer's name", name); }

void validate(const NewEvent& event) {
  const AppendOptions& options = event.options;
  for (const auto& [name, value] : options.headers) {
    if (!detail::is_utf8(name) || !detail::is_utf8(value)) {
      throw InvalidInput{fmt::format("the header {} must be UTF-8 text", detail::excerpt(name))};
    }
  }
  const std::size_t headers_bytes = detail::headers_column(options.headers).value_or("").size();
  if (auto defect = detail::size_defect(event.payload.size(), headers_bytes)) {
    throw InvalidInput{*defect};
  }
  check_content(event.tag, options.key, event.payload);
  if (options.group) detail::check_name("group", *options.group);
  if (options.operation_id) detail::check_name("operation id", *options.operation_id);
  check_delay("delay", options.delay);
  check_timer(options);
}

std::optional<std::string> detail::headers_column(const Headers& headers) {
  if (headers.empty()) return std::nullopt;
  std::string column;
  for (const auto& [name, value] : headers) {
    column += column.empty() ? '{' : ',';
    column += json::quote(name) + ':' + json::quote(value);
  }
  return column + '}';
}

Duration detail::first_delay(const AppendOptions& options) {
  return std::min(options.delay, options.max_delay.value_or(options.delay));
}

std::optional<std::string> detail::size_defect(std::size_t payload_bytes,
                                               std::size_t headers_bytes) {
  if (payload_bytes > limits::payload_bytes) {
    return fmt::format("the payload is {} bytes; the limit is {} MiB", payload_bytes,
                       limits::payload_bytes >> 20U);
  }
  if (headers_bytes > limits::headers_bytes) {
    return fmt::format("the headers are {} bytes; the limit is {} KiB", headers_bytes,
                       limits::headers_bytes >> 10U);
  }
  return std::nullopt;
}

Headers detail::read_headers(std::string_view column) {
  Headers headers;
  if (column.empty()) return headers;
  try {
    // Go writes a map that was never made as `null`, and PHP an empty one as `[]`.
    json::check(column);
    const std::string minified = json::minify(column);
    if (minified == "null" || minified == "[]") return headers;
    for (json::Member& member : json::members(minified)) {
      if (member.value == "null") continue;
      headers.insert_or_assign(std::move(member.name), json::unquote(member.value));
    }
  } catch (const json::Malformed& error) {
    throw InvalidInput{
        fmt::format("the headers are not a JSON object of strings: {}", error.what())};
  }
  return headers;
}

void detail::read_event(Event& event, std::string_view headers_json) {
  check_content(event.tag, event.key, event.payload);
  try {
    if (event.group) check_name("group", *event.group);
  } catch (const InvalidInput&) {
    // The event that tells of a dead letter has its group, which may be what that died of.
    if (!tells_of_death(event.tag)) throw;
    event.group.reset();
  }
  event.headers = read_headers(headers_json);
  if (event.tag == DeadLetter::event_tag) event.headers.erase(failure_header);
}

}  // namespace onceward
