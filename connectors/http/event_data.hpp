#pragma once

#include <string_view>

/// How an event notes what a CloudEvent's data was, so that it can be sent on as that.
namespace onceward::http {

/// The event's header with the data's media type.
inline constexpr const char* data_type_header = "ce-datacontenttype";
/// The event's header that is `base64` if the payload is a string of the data's bytes.
inline constexpr const char* data_encoding_header = "content-transfer-encoding";

/// `media_type` is in lower case, and has no parameters.
inline bool is_json_type(std::string_view media_type) {
  return media_type.ends_with("/json") || media_type.ends_with("+json");
}

}  // namespace onceward::http
