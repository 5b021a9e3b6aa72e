#pragma once

#include <memory>

#include "actors/context.hpp"

namespace onceward::detail {

/// One actor system, from its start to its stop.
class Run {
 public:
  explicit Run(SharedContext context);
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  /// Stops the actors, in bounded time.
  ~Run();

 private:
  struct System;

  SharedContext context_;
  std::unique_ptr<System> system_;
};

}  // namespace onceward::detail
