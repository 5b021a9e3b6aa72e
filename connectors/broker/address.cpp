#include "connectors/broker/address.hpp"

#include <string>

#include "stores/curl/url.hpp"

namespace onceward::broker {

bool is_address(std::string_view text) {
  return !text.empty() && text.find_first_of("/?#@") == std::string_view::npos &&
         !curl::url_defect("http://" + std::string{text});
}

}  // namespace onceward::broker
