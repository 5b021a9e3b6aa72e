#pragma once

#include <onceward/event.hpp>
#include <string>
#include <string_view>

/// An event as one JSON object, as files, `POST /events` and `stdout` subscribers have it.
namespace onceward {

/// Reads `{"tag","payload"}` with optional `id`, `key`, `group`, `headers` and `operation_id`, and
/// keeps the payload's bytes. Throws `json::Malformed` if `object` is not JSON, and otherwise
/// `InvalidInput`. The limits are left to `validate`.
NewEvent event_from_json(std::string_view object);

/// One line, with its newline. `event_from_json` reads it back.
std::string event_to_json_line(const Event& event);

}  // namespace onceward
