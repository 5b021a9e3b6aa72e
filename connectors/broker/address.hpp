#pragma once

#include <string_view>

namespace onceward::broker {

/// Whether `text` is `HOST` or `HOST:PORT`, where an IPv6 address has brackets.
bool is_address(std::string_view text);

}  // namespace onceward::broker
