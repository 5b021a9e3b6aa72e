#pragma once

#include <onceward/delivery.hpp>
#include <span>
#include <string>

namespace onceward::detail {

/// While it lives, the events that this thread appends inherit headers from `deliveries`: those of
/// `names`, and the trace. A header is passed on only if all of the deliveries agree in it.
class CauseScope {
 public:
  CauseScope(std::span<const Delivery> deliveries, std::span<const std::string> names);
  CauseScope(const CauseScope&) = delete;
  CauseScope& operator=(const CauseScope&) = delete;
  ~CauseScope();

  /// What the innermost scope of this thread passes on.
  static Headers heritage();

 private:
  std::span<const Delivery> deliveries_;
  std::span<const std::string> names_;
  const CauseScope* outer_;
};

/// Adds the headers that `own` lacks. An event with a trace of its own gets no part of another.
void inherit(Headers& own, const Headers& heritage);

}  // namespace onceward::detail
