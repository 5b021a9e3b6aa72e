#pragma once

#include <string>

namespace onceward::postgres {

/// The user's URL as a connection string, with the defaults that bound every wait for the network.
/// Throws `InvalidInput`, and never quotes the URL, as it may hold a password.
std::string connection_string(const std::string& url);

}  // namespace onceward::postgres
