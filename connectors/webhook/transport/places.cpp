#include "connectors/webhook/transport/places.hpp"

#include <algorithm>
#include <utility>

namespace onceward::webhook {

bool Places::take(const Destination* destination, PostId post) {
  if (waiting_.contains(destination) || held_by(destination) >= free_) {
    waiting_[destination].insert(post);
    return false;
  }
  occupy(destination);
  return true;
}

void Places::leave(const Destination* destination, PostId post) {
  if (stop_waiting(destination, post)) return;
  ++free_;
  if (--held_.at(destination) == 0) held_.erase(destination);
}

// The destination that holds least comes first, and among equals the one that has waited longest.
std::optional<PostId> Places::take_next() {
  const auto next = std::ranges::min_element(waiting_, {}, [this](const auto& entry) {
    return std::pair{held_by(entry.first), *entry.second.begin()};
  });
  if (next == waiting_.end() || held_by(next->first) >= free_) return std::nullopt;
  const Destination* const destination = next->first;
  const PostId post = *next->second.begin();
  stop_waiting(destination, post);
  occupy(destination);
  return post;
}

std::size_t Places::held_by(const Destination* destination) const {
  const auto found = held_.find(destination);
  return found == held_.end() ? 0 : found->second;
}

// Says whether it was waiting.
bool Places::stop_waiting(const Destination* destination, PostId post) {
  const auto found = waiting_.find(destination);
  if (found == waiting_.end() || found->second.erase(post) == 0) return false;
  if (found->second.empty()) waiting_.erase(found);
  return true;
}

void Places::occupy(const Destination* destination) {
  ++held_[destination];
  --free_;
}

}  // namespace onceward::webhook
