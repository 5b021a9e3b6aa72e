#pragma once

#include <cstddef>
#include <optional>
#include <set>
#include <unordered_map>

#include "connectors/webhook/transport/post.hpp"

namespace onceward::webhook {

/// Limits the requests that are under way. A destination gets another place only while it holds
/// fewer than are free, so those that hang leave some for the others.
class Places {
 public:
  explicit Places(std::size_t count) : free_{count} {}

  /// Gives false if the post has to wait for `take_next` to name it.
  bool take(const Destination* destination, PostId post);

  /// The post holds a place or waits for one, and now does neither.
  void leave(const Destination* destination, PostId post);

  /// Gives a place to a post that waits, if one may have it.
  std::optional<PostId> take_next();

 private:
  [[nodiscard]] std::size_t held_by(const Destination* destination) const;
  bool stop_waiting(const Destination* destination, PostId post);
  void occupy(const Destination* destination);

  std::size_t free_;
  std::unordered_map<const Destination*, std::size_t> held_;
  std::unordered_map<const Destination*, std::set<PostId>> waiting_;
};

}  // namespace onceward::webhook
