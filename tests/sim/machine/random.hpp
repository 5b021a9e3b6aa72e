#pragma once

#include <chrono>
#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <random>

namespace onceward::sim {

/// Draws the same numbers with every standard library, which its distributions do not.
class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_{seed} {}

  std::uint64_t bits() { return engine_(); }
  std::size_t below(std::size_t limit) { return bits() % limit; }
  int between(int least, int most) { return least + static_cast<int>(below(most - least + 1)); }
  bool chance(double share) { return std::ldexp(static_cast<double>(bits()), -64) < share; }

  template <class Time>
  Time up_to(Time most) {
    return Time{static_cast<typename Time::rep>(below(most.count() + 1))};
  }

  template <class Value>
  Value one_of(std::initializer_list<Value> values) {
    return *(values.begin() + below(values.size()));
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace onceward::sim
