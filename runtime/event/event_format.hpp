#pragma once

#include <cstddef>
#include <onceward/event.hpp>
#include <optional>
#include <string>
#include <string_view>

namespace onceward::detail {

/// The `headers` column: a JSON object of strings, or NULL for none.
std::optional<std::string> headers_column(const Headers& headers);

/// Why a payload or headers of these sizes are refused, if they are.
std::optional<std::string> size_defect(std::size_t payload_bytes, std::size_t headers_bytes);

/// Reads that column, which anyone may have written. Throws `InvalidInput`.
Headers read_headers(std::string_view column);

/// Holds a stored event, which anyone may have inserted, to the rules of `append`, and fills in its
/// headers from their column. Throws `InvalidInput`.
void read_event(Event& event, std::string_view headers_json);

/// Throws `InvalidInput` once there are more headers than could fit `limits::headers_bytes`.
void check_room_for_header(const Headers& headers);

/// How long the event waits, unless it replaces a timer.
Duration first_delay(const AppendOptions& options);

}  // namespace onceward::detail
