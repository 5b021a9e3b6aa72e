#pragma once

#include <string_view>

namespace onceward::detail {

/// The slice of names with no dot. The first migration creates its receipts table.
inline constexpr std::string_view default_slice = "outbox";

/// Whether a slice's name is valid, and so safe as the start of an SQL identifier.
bool is_slice(std::string_view slice);

/// The slice that keeps the receipts of a subscriber or consumer. Throws `InvalidInput`.
std::string_view slice_of(std::string_view consumer);

/// An event for an `on_dead` handler has this, and then the tag of the event that died.
inline constexpr std::string_view on_dead_prefix = "onceward.dead_letter:";
/// Such a handler's subscriber has the name of the one whose event died, and then this.
inline constexpr std::string_view on_dead_suffix = ":on_dead";

/// In an event that tells of a death, this header has what the payload does not, as a JSON object.
/// No handler sees it.
inline constexpr const char* failure_header = "onceward-failure";

/// Whether it is the tag of a dead letter's event, or of one for an `on_dead` handler.
bool tells_of_death(std::string_view tag);

/// A pattern is an exact tag, or a prefix and `*`. A tag that `tells_of_death` has only prefixes
/// that start with `on_dead_prefix`. The stores' SQL has the same rule.
bool matches(std::string_view pattern, std::string_view tag);

/// Whether some tag matches both.
bool overlap(std::string_view left, std::string_view right);

}  // namespace onceward::detail
