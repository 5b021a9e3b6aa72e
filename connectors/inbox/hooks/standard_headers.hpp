#pragma once

#include <onceward/http.hpp>
#include <string_view>

namespace onceward::inbox {

/// The names of the headers that sign a request as Standard Webhooks describes.
struct StandardHeaders {
  std::string_view signature;
  std::string_view id;
  std::string_view timestamp;
};

/// Svix signs in the same way under names of its own. All three come from one set, so that the id
/// which tells repeats apart is the one that was signed.
inline StandardHeaders standard_headers_of(const http::Request& request) {
  constexpr StandardHeaders standard{"webhook-signature", "webhook-id", "webhook-timestamp"};
  constexpr StandardHeaders svix{"svix-signature", "svix-id", "svix-timestamp"};
  return !request.header(standard.signature) && request.header(svix.signature) ? svix : standard;
}

}  // namespace onceward::inbox
