#pragma once

#include <onceward/error.hpp>
#include <string>
#include <string_view>
#include <system_error>
#include <thread>
#include <vector>

namespace onceward::http {

/// Runs `body(0)` to `body(wanted - 1)` on a thread each, or as many of the first as the system has
/// threads for. Throws `Error` if it has none. `purpose` follows "a thread" in that error.
template <class Body>
std::vector<std::thread> start_threads(int wanted, std::string_view purpose, const Body& body) {
  std::vector<std::thread> threads;
  threads.reserve(wanted);
  try {
    for (int index = 0; index < wanted; ++index) threads.emplace_back(body, index);
  } catch (const std::system_error& error) {
    if (!threads.empty()) return threads;
    throw Error{"cannot start a thread " + std::string{purpose} + ": " + error.code().message() +
                "; raise the process's limit on threads"};
  }
  return threads;
}

}  // namespace onceward::http
