#include "connectors/trace/otlp/collector.hpp"

#include <algorithm>
#include <cctype>
#include <fstream>

#include "connectors/trace/w3c.hpp"
#include "runtime/base/text/text.hpp"
#include "stores/curl/url.hpp"

namespace onceward::trace {
namespace {

constexpr std::size_t response_bytes = std::size_t{64} * 1024;

std::string checked_url(const std::string& url) {
  if (const auto defect = curl::url_defect(url))
    throw InvalidInput{"the collector's URL " + *defect};
  return url;
}

bool is_header_name(std::string_view name) {
  return !name.empty() && std::ranges::all_of(name, [](unsigned char c) {
    return (c < 128 && std::isalnum(c) != 0) ||
           std::string_view{"!#$%&'*+-.^_`|~"}.find(static_cast<char>(c)) != std::string_view::npos;
  });
}

std::vector<std::string> header_lines(const Headers& headers) {
  std::vector<std::string> lines{"Content-Type: application/json"};
  for (const auto& [name, value] : headers) {
    // A bad name may be part of a secret, so the error names neither.
    if (!is_header_name(name) || !is_printable_ascii(value)) {
      throw InvalidInput{
          "a header for the collector is not valid; give it a name without spaces or colons, and a "
          "value of printable ASCII"};
    }
    if (!detail::is_spelled(name, "content-type")) lines.push_back(name + ": " + value);
  }
  return lines;
}

}  // namespace

Collector::Collector(const ExporterOptions& options)
    : timeout_{options.timeout},
      headers_{curl::list_of(header_lines(options.headers))},
      handle_{checked_url(options.url)} {
  handle_.set(CURLOPT_WRITEFUNCTION, &Collector::receive);
  handle_.set(CURLOPT_WRITEDATA, this);
  if (!options.ca_file) return;
  if (!std::ifstream{*options.ca_file}) {
    throw InvalidInput{"cannot read the file of authorities for the collector; check its path"};
  }
  handle_.trust({.file = options.ca_file});
}

Collector::Reply Collector::post(const std::string& request, const std::stop_token& stop) {
  using enum Reply::Kind;
  response_.clear();
  const std::optional<CURLcode> result = handle_.post(headers_, request, stop, timeout_);
  if (!result) return {try_again, "the collector did not answer in time"};
  if (*result != CURLE_OK) {
    return {handle_.was_sent() ? try_again : unreachable, handle_.describe(*result)};
  }
  const long status = handle_.status();
  if (status / 100 == 2) return {.rejected_spans = rejected_in(response_)};
  const bool is_transient = status == 429 || (status >= 502 && status <= 504);
  return {.kind = is_transient ? try_again : refused,
          .error = "the collector answered " + std::to_string(status),
          .retry_after = handle_.retry_after()};
}

std::size_t Collector::receive(char* data, std::size_t size, std::size_t count, void* self) {
  std::string& response = static_cast<Collector*>(self)->response_;
  response.append(data, std::min(size * count, response_bytes - response.size()));
  return size * count;
}

}  // namespace onceward::trace
