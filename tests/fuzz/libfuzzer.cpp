#include <cstdint>

#include "tests/fuzz/targets.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer gives the name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  onceward::fuzz::ONCEWARD_FUZZ_TARGET({reinterpret_cast<const char*>(data), size});
  return 0;
}
