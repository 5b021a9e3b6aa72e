#pragma once

#include <onceward/wording.hpp>
#include <optional>
#include <string>

namespace onceward::cli {

/// A value from the worker's file that can be checked only later.
template <class T>
struct Placed {
  T value{};
  std::string place{};  ///< `file:line: `, to start a message with.
};

/// Has the library validate `options`, which were valid before the setting at `place` was added.
template <class Options>
void validate_at(const std::string& place, const Options& options) {
  located(place, [&] { validate(options); });
}

/// Sets `option`, which is a part of `options`, if it is given, and has the library validate that.
template <class Options, class Option>
void set_checked(Options& options, Option& option,
                 const std::optional<Placed<std::string>>& given) {
  if (!given) return;
  option = given->value;
  validate_at(given->place, options);
}

}  // namespace onceward::cli
