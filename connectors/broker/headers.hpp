#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace onceward::broker {

/// A message's headers. They may hold any bytes, and a name may come twice.
using MessageHeaders = std::vector<std::pair<std::string, std::string>>;

/// The headers that have the event's own parts. Kafka has a place of its own for the key.
inline constexpr const char* id_header = "id";
inline constexpr const char* tag_header = "type";
inline constexpr const char* key_header = "key";
inline constexpr const char* group_header = "group";
inline constexpr const char* media_type_header = "content-type";

/// An event has a CloudEvent's attributes as headers that start so, whichever way they came.
inline constexpr std::string_view attribute_prefix = "ce-";

/// `text` with `%XX` for each byte that is `unfit`.
std::string escaped(std::string_view text, const std::function<bool(unsigned char)>& unfit);

}  // namespace onceward::broker
