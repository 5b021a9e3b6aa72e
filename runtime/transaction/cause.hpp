#pragma once

#include <onceward/delivery.hpp>
#include <optional>
#include <span>
#include <string>

namespace onceward::detail {

/// What an event passes on to those that its handler appends.
struct Heritage {
  Headers headers{};
  std::optional<std::string> group{};

  [[nodiscard]] bool empty() const { return headers.empty() && !group; }
};

/// While it lives, the events that this thread appends inherit from `deliveries` their group, their
/// trace, and the headers of `names`. Each is passed on only if all of the deliveries agree in it.
class CauseScope {
 public:
  CauseScope(std::span<const Delivery> deliveries, std::span<const std::string> names);
  CauseScope(const CauseScope&) = delete;
  CauseScope& operator=(const CauseScope&) = delete;
  ~CauseScope();

  /// What the innermost scope of this thread passes on.
  static Heritage heritage();

 private:
  [[nodiscard]] Headers shared_headers() const;
  [[nodiscard]] std::optional<std::string> shared_group() const;

  std::span<const Delivery> deliveries_;
  std::span<const std::string> names_;
  const CauseScope* outer_;
};

/// Adds what `own` lacks. An event with a trace of its own gets no part of another.
void inherit(AppendOptions& own, const Heritage& heritage);

}  // namespace onceward::detail
