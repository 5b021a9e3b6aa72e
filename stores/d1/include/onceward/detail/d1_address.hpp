#pragma once

#include <string_view>

namespace onceward::d1 {

/// Throws `InvalidInput` unless `address` is `d1://ACCOUNT/DATABASE`, with the ids of both.
void validate_address(std::string_view address);

}  // namespace onceward::d1
