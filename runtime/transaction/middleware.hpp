#pragma once

#include <exception>
#include <onceward/transaction.hpp>
#include <span>

namespace onceward::detail {

/// Calls `innermost` through each of `layers`, which get `argument` and a `Next`. Whatever they do,
/// it returns only if `innermost` has run once, and has returned.
template <class Layer, class Argument>
void run_through(std::span<const Layer> layers, const Argument& argument, const Next& innermost) {
  if (layers.empty()) return innermost();
  int calls = 0;
  std::exception_ptr thrown;
  layers.front()(argument, [&] {
    try {
      if (++calls > 1) throw InvalidInput{"a middleware called next twice; call it once"};
      run_through(layers.subspan(1), argument, innermost);
    } catch (...) {
      if (!thrown) thrown = std::current_exception();
      throw;
    }
  });
  if (thrown) std::rethrow_exception(thrown);
  if (calls == 0) {
    throw InvalidInput{"a middleware returned without calling next; call it, or throw to refuse"};
  }
}

}  // namespace onceward::detail
