#pragma once

#include <string_view>

namespace onceward::postgres {

/// For a URL that libpq has refused with the message `fault`. Throws `InvalidInput` if one of its
/// keywords is the cause, and can be named without showing a part of a password.
void check_keywords(std::string_view url, std::string_view fault);

}  // namespace onceward::postgres
