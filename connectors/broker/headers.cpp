#include "connectors/broker/headers.hpp"

#include <spdlog/fmt/fmt.h>

namespace onceward::broker {

std::string escaped(std::string_view text, const std::function<bool(unsigned char)>& unfit) {
  std::string result;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    unfit(byte) ? result += fmt::format("%{:02X}", byte) : result += c;
  }
  return result;
}

}  // namespace onceward::broker
