#pragma once

#include <onceward/store.hpp>
#include <optional>
#include <string>
#include <vector>

namespace onceward::detail {

/// What a store counts for a `Status`.
struct Census {
  /// The rows of one subscriber, or the rows of one tag that are not routed yet.
  struct Group {
    std::optional<std::string> subscriber;
    std::string tag;
    Counts counts;
  };
  struct Subscription {
    std::string subscriber;
    std::string tag;
    bool paused = false;
  };

  std::vector<Group> groups;
  std::vector<Subscription> subscriptions;
};

Status summarize(const Census& census);

}  // namespace onceward::detail
