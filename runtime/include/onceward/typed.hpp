#pragma once

#include <concepts>
#include <nlohmann/json.hpp>
#include <onceward/error.hpp>
#include <onceward/event.hpp>
#include <string>
#include <string_view>
#include <utility>

namespace onceward {

namespace detail {
/// As `nlohmann::json::parse`.
nlohmann::json json_value(std::string_view text);
}  // namespace detail

/// A struct with `static constexpr std::string_view tag`, and conversions for nlohmann::json.
template <class E>
concept TypedEvent = requires {
  { *&E::tag } -> std::convertible_to<std::string_view>;
};

/// The payload does not fit the subscriber's type. The event becomes a dead letter at once.
class Undecodable : public PermanentError {
 public:
  using PermanentError::PermanentError;
};

/// Throws `InvalidInput` if a string in the event is not UTF-8.
template <TypedEvent E>
NewEvent encode(const E& event, AppendOptions options = {}) {
  try {
    return {std::string{E::tag}, nlohmann::json(event).dump(), std::move(options)};
  } catch (const nlohmann::json::exception& error) {
    throw InvalidInput{"cannot encode " + std::string{E::tag} + " as JSON: " + error.what()};
  }
}

/// Ignores fields that `E` does not have. Throws `Undecodable`.
template <TypedEvent E>
E decode(const Event& event) {
  try {
    return detail::json_value(event.payload).template get<E>();
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    throw Undecodable{"cannot decode the payload as " + std::string{E::tag} + ": " + error.what()};
  }
}

}  // namespace onceward
