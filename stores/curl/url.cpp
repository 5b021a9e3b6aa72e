#include "stores/curl/url.hpp"

#include <string_view>

namespace onceward::curl {

Url::Url(const std::string& text)
    : code_{curl_url_set(parsed_.get(), CURLUPART_URL, text.c_str(), 0)} {}

std::string Url::part(CURLUPart which, unsigned flags) const {
  char* text = nullptr;
  curl_url_get(parsed_.get(), which, &text, flags);
  const std::unique_ptr<char, decltype(&curl_free)> owned{text, curl_free};
  return text != nullptr ? text : "";
}

std::optional<std::string> url_defect(const std::string& url) {
  const auto starts_with = [&](std::string_view scheme) {
    return curl_strnequal(url.c_str(), scheme.data(), scheme.size()) != 0;
  };
  if (!starts_with("http://") && !starts_with("https://")) {
    return "must start with https:// or http://";
  }
  const CURLUcode code = Url{url}.code();
  if (code == CURLUE_OK) return std::nullopt;
  return std::string{"is not a valid URL: "} + curl_url_strerror(code);
}

}  // namespace onceward::curl
