#include "connectors/webhook/transport/destination.hpp"

#include "connectors/http/text.hpp"
#include "stores/curl/url.hpp"

namespace onceward::webhook {

Destination::Destination(const std::string& url, std::optional<std::string> ca_file)
    : target_{url}, ca_file_{std::move(ca_file)} {
  const curl::Url parts{url};
  const std::string host = http::lower_case(parts.part(CURLUPART_HOST));
  origin_ = host + ":" + parts.part(CURLUPART_PORT, CURLU_DEFAULT_PORT);
  is_numeric_ = host.starts_with('[') || host.find_first_not_of("0123456789.") == std::string::npos;
}

std::unique_ptr<Line> Destination::take_line(Sockets& sockets) {
  if (lines_.empty()) return std::make_unique<Line>(target_, ca_file_, sockets);
  std::unique_ptr<Line> line = std::move(lines_.back());
  lines_.pop_back();
  return line;
}

}  // namespace onceward::webhook
