#pragma once

#include <algorithm>
#include <onceward/subscription.hpp>
#include <span>
#include <string>
#include <vector>

#include "runtime/delivery/config/settings.hpp"

namespace onceward::detail {

/// All that a relay was told about one of its subscribers.
struct Subscriber {
  std::string name;
  SubscriberOptions options{};
  Settings settings{};
  std::vector<Handler> handlers{};
  /// If it runs `on_dead` handlers, the subscriber whose dead letters they are for.
  std::optional<std::string> mourns{};

  [[nodiscard]] std::vector<std::string> tags() const;
  [[nodiscard]] bool has(HandlerKind kind) const;
  /// Whether its handlers are in another program.
  [[nodiscard]] bool is_delegated() const;
  [[nodiscard]] bool holds_transactions() const {
    return has(HandlerKind::sets) || has(HandlerKind::adds);
  }
  [[nodiscard]] bool calls_outside() const {
    return has(HandlerKind::calls) || has(HandlerKind::calls_async);
  }
  [[nodiscard]] bool takes_batches() const {
    return std::ranges::all_of(handlers, &Handler::batch);
  }
  /// Null if none of its handlers takes the tag.
  [[nodiscard]] const Handler* handler_for(std::string_view tag) const;
};

/// Throws `InvalidInput` unless the subscriber can take a further handler for `tags`.
void check_new_tags(const Subscriber& subscriber, const std::vector<std::string>& tags);

/// Fills in the `settings` of a relay's subscribers, whose leases depend on each other.
/// Throws `InvalidInput`, which names the subscriber.
void resolve_all(std::span<Subscriber> all, const RelayOptions& relay, const Tuning& tuning);

/// Calls `check`, and adds the subscriber's name to the `InvalidInput` that it throws.
void check_subscriber(std::string_view name, const std::function<void()>& check);

/// Throws `InvalidInput` unless each of its names, present or former, is its alone among `all`.
void check_names(const Subscriber& subscriber, std::span<const Subscriber> all);

}  // namespace onceward::detail
