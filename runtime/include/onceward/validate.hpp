#pragma once

#include <cstdint>
#include <onceward/options.hpp>
#include <onceward/store.hpp>
#include <string_view>

/// For checking settings before a store is open. Each throws the `InvalidInput` that using the
/// setting would.
namespace onceward {

/// What a subscriber's handlers do, which decides how short its lease may be.
enum class Handlers : std::uint8_t {
  hold_transactions,  ///< One of them is a `sets` or `adds` handler.
  only_call,
};

void validate(const RelayOptions& relay, const SubscriberOptions& subscriber,
              Handlers handlers = Handlers::hold_transactions);
void validate(const Limits& overrides);
void validate(const Retention& retention);
void validate_subscriber(std::string_view name);
void validate_tag_pattern(std::string_view pattern);
void validate_slice(std::string_view slice);
void validate_timer(std::string_view name);

}  // namespace onceward
