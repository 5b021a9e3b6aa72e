#pragma once

#include <concepts>
#include <nlohmann/json.hpp>
#include <onceward/error.hpp>
#include <onceward/event.hpp>
#include <string>
#include <string_view>
#include <utility>

namespace onceward {

/// A struct with `static constexpr std::string_view tag`, and conversions for nlohmann::json.
template <class E>
concept TypedEvent = requires {
  { *&E::tag } -> std::convertible_to<std::string_view>;
};

namespace detail {

/// nlohmann's type is a parameter because a result is no part of a symbol's name. So a program that
/// has another version of that type fails to link, and does not misread it.
void read_json(std::string_view text, nlohmann::json& value);

/// As `nlohmann::json::parse`, and a template for the same reason.
template <class Json = nlohmann::json>
Json json_value(std::string_view text) {
#if JSON_DIAGNOSTICS
  return Json::parse(text);
#else
  Json value;
  read_json(text, value);
  return value;
#endif
}

/// What can only be meant as a typed event. If it is none, `tag_of` says why.
template <class E>
concept MeantAsEvent = !std::convertible_to<const E&, NewEvent>;

template <class E>
std::string tag_of() {
  static_assert(TypedEvent<E>,
                "an event type needs: static constexpr std::string_view tag = \"...\";");
  if constexpr (TypedEvent<E>) return std::string{E::tag};
  return {};
}

}  // namespace detail

/// The payload does not fit the subscriber's type. The event becomes a dead letter at once.
class Undecodable : public PermanentError {
 public:
  using PermanentError::PermanentError;
};

/// Throws `InvalidInput` if a string in the event is not UTF-8.
template <detail::MeantAsEvent E>
NewEvent encode(const E& event, AppendOptions options = {}) {
  constexpr bool converts = std::constructible_from<nlohmann::json, const E&>;
  static_assert(converts,
                "an event type needs to_json: write NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Type, "
                "members...) after it, in its namespace");
  NewEvent encoded{detail::tag_of<E>(), {}, std::move(options)};
  try {
    if constexpr (converts) encoded.payload = nlohmann::json(event).dump();
  } catch (const nlohmann::json::exception& error) {
    throw InvalidInput{"cannot encode " + encoded.tag + " as JSON: " + error.what()};
  }
  return encoded;
}

/// Ignores fields that `E` does not have, and converts numbers as nlohmann does. Throws
/// `Undecodable`.
template <detail::MeantAsEvent E>
E decode(const Event& event) {
  constexpr bool converts = requires(const nlohmann::json& json) { json.get<E>(); };
  static_assert(converts,
                "an event type needs from_json and a default constructor: write "
                "NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Type, members...) after it, in its namespace");
  try {
    if constexpr (converts) return detail::json_value(event.payload).template get<E>();
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    throw Undecodable{"cannot decode the payload as " + detail::tag_of<E>() + ": " + error.what()};
  }
}

}  // namespace onceward
