#include "connectors/http/text.hpp"

#include <curl/curl.h>

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/split.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <memory>

namespace onceward::http {
namespace {

std::string form_decoded(std::string_view text) {
  std::string spaced{text};
  std::ranges::replace(spaced, '+', ' ');
  return percent_decoded(spaced);
}

}  // namespace

std::string lower_case(std::string_view text) {
  return boost::to_lower_copy(std::string{text}, std::locale::classic());
}

std::string_view trimmed(std::string_view text) {
  return boost::trim_copy_if(text, boost::is_any_of(whitespace));
}

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> parts;
  boost::split(parts, text, boost::is_any_of(separators), boost::token_compress_on);
  std::erase(parts, "");
  return parts;
}

std::string bare_media_type(std::string_view content_type) {
  return lower_case(trimmed(content_type.substr(0, content_type.find(';'))));
}

std::optional<Quoted> leading_quoted(std::string_view value) {
  if (!value.starts_with('"')) return std::nullopt;
  std::string text;
  for (std::size_t at = 1; at < value.size(); ++at) {
    if (value[at] == '"') return Quoted{std::move(text), value.substr(at + 1)};
    if (value[at] == '\\' && at + 1 < value.size()) ++at;
    text += value[at];
  }
  return std::nullopt;
}

std::string percent_decoded(std::string_view text) {
  // libcurl takes a length of 0 to mean that the text ends at a NUL.
  if (text.empty()) return {};
  int size_bytes = 0;
  const std::unique_ptr<char, decltype(&curl_free)> decoded{
      curl_easy_unescape(nullptr, text.data(), static_cast<int>(text.size()), &size_bytes),
      curl_free};
  if (!decoded) throw std::bad_alloc{};
  return {decoded.get(), static_cast<std::size_t>(size_bytes)};
}

std::optional<std::string> form_value(std::string_view form, std::string_view name) {
  while (!form.empty()) {
    const std::string_view field = form.substr(0, form.find('&'));
    form.remove_prefix(std::min(field.size() + 1, form.size()));
    const std::string_view key = field.substr(0, field.find('='));
    if (form_decoded(key) == name) {
      return form_decoded(field.substr(std::min(key.size() + 1, field.size())));
    }
  }
  return std::nullopt;
}

}  // namespace onceward::http
