#pragma once

#include <curl/curl.h>

#include <memory>
#include <optional>
#include <string>

namespace onceward::curl {

/// A URL, as libcurl reads it.
class Url {
 public:
  explicit Url(const std::string& text);

  [[nodiscard]] CURLUcode code() const { return code_; }

  /// Empty if the URL has no such part.
  [[nodiscard]] std::string part(CURLUPart which, unsigned flags = 0) const;

 private:
  std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed_{curl_url(), curl_url_cleanup};
  CURLUcode code_;
};

/// Why `url` is no `http://` or `https://` URL, as the rest of a sentence about it.
/// It leaves the URL out, as that may hold a secret.
std::optional<std::string> url_defect(const std::string& url);

}  // namespace onceward::curl
