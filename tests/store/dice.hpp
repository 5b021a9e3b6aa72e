#pragma once

#include <cstddef>
#include <initializer_list>
#include <iterator>
#include <random>

namespace onceward::test {

/// Choices that follow from a seed, in the same way with every standard library.
class Dice {
 public:
  explicit Dice(std::size_t seed) : bits_{seed} {}

  /// From 0 to `options - 1`.
  std::size_t roll(std::size_t options) { return bits_() % options; }
  bool one_in(std::size_t times) { return roll(times) == 0; }

  /// Listing an option twice makes it twice as likely.
  template <class Options>
  auto among(const Options& options) {
    return *std::next(std::begin(options), static_cast<std::ptrdiff_t>(roll(std::size(options))));
  }
  template <class Option>
  Option among(std::initializer_list<Option> options) {
    return among<std::initializer_list<Option>>(options);
  }

 private:
  std::mt19937_64 bits_;
};

}  // namespace onceward::test
