#pragma once

#include <string_view>
#include <vector>

#include "runtime/store/claim.hpp"
#include "runtime/store/operations_backend.hpp"

namespace onceward::detail {

/// The events that tell that `row` has died of `error`: one under `id` for whoever subscribes to
/// dead letters, and one for the subscriber's `on_dead`. `subscriber` is empty if the row has none.
/// The death of such an event has no notice.
std::vector<DeathNotice> notices_of(const ClaimedRow& row, std::string_view subscriber,
                                    const std::string& error, const EventId& id);

/// The event that a notice tells of, as far as that can be read.
struct Deceased {
  std::optional<EventId> event{};
  std::optional<std::string> key{};
};

Deceased deceased_of(const StoredNotice& notice);

}  // namespace onceward::detail
