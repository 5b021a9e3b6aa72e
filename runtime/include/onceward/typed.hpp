#pragma once

#include <cmath>
#include <concepts>
#include <exception>
#include <nlohmann/json.hpp>
#include <onceward/conversions.hpp>
#include <onceward/error.hpp>
#include <onceward/event.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace onceward {

/// A struct with `static constexpr std::string_view tag`, and conversions for nlohmann::json, such
/// as `ONCEWARD_EVENT` writes.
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

/// Where `value` holds a NaN or an infinity, as in `.items[2].price`.
inline std::optional<std::string> find_non_finite(const nlohmann::json& value) {
  if (value.is_number_float() && !std::isfinite(value.get<double>())) return "";
  if (!value.is_structured()) return std::nullopt;
  for (auto part = value.begin(); part != value.end(); ++part) {
    if (const auto rest = find_non_finite(*part)) {
      if (value.is_object()) return '.' + part.key() + *rest;
      return '[' + std::to_string(part - value.begin()) + ']' + *rest;
    }
  }
  return std::nullopt;
}

[[noreturn]] void refuse_non_finite(std::string_view tag, std::string_view place);

/// What `to_json` makes of a decoded event. Null if its type has none, or that refuses.
template <class E>
nlohmann::json echo_of([[maybe_unused]] const E& decoded) {
  try {
    if constexpr (std::constructible_from<nlohmann::json, const E&>) return nlohmann::json(decoded);
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception&) {
    // Ignored: the event is only being read.
  }
  return nullptr;
}

/// Decodes a payload as `E`, and gives the text of its echo.
template <class E>
std::string round_trip(std::string_view payload) {
  return echo_of(json_value(payload).template get<E>())
      .dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

/// Watches the decoding of one event, whose type it knows only by its conversions. Its calls throw
/// `Undecodable`.
class Decoding {
 public:
  using RoundTrip = std::string (*)(std::string_view payload);

  Decoding(const Event& event, std::string tag, RoundTrip round_trip);

  /// Throws if a member does not hold the number that the payload has for it.
  void check(const nlohmann::json& parsed, const nlohmann::json& echo) const;
  /// The same, for a program that has another version of nlohmann's type.
  void check() const;

  /// Throws what `from_json` threw, with the member that it is about.
  [[noreturn]] void explain(const std::exception& error) const;

 private:
  [[noreturn]] void refuse(const std::string& cause) const;

  std::string_view payload_;
  std::string tag_;
  RoundTrip round_trip_;
};

}  // namespace detail

/// The payload does not fit the subscriber's type. The event becomes a dead letter at once.
class Undecodable : public PermanentError {
 public:
  using PermanentError::PermanentError;
};

/// Throws `InvalidInput` if the event holds a NaN, an infinity, a string that is not UTF-8, or a
/// value that `ONCEWARD_EVENT` refuses.
template <detail::MeantAsEvent E>
NewEvent encode(const E& event, AppendOptions options = {}) {
  constexpr bool converts = std::constructible_from<nlohmann::json, const E&>;
  static_assert(converts,
                "an event type needs to_json: write ONCEWARD_EVENT(Type, members...) after it, in "
                "its namespace");
  NewEvent encoded{detail::tag_of<E>(), {}, std::move(options)};
  try {
    if constexpr (converts) {
      const nlohmann::json value(event);
      if (const auto at = detail::find_non_finite(value))
        detail::refuse_non_finite(encoded.tag, *at);
      encoded.payload = value.dump();
    }
  } catch (const nlohmann::json::exception& error) {
    throw InvalidInput{"cannot encode " + encoded.tag + " as JSON: " + error.what()};
  } catch (const detail::Misfit& error) {
    throw InvalidInput{"cannot encode " + encoded.tag + " as JSON: " + error.what()};
  }
  return encoded;
}

/// Ignores fields that `E` does not have. Throws `Undecodable` if the event has another tag, or if
/// a member is missing or cannot hold its value. A fraction may be rounded to a `float` or
/// `double`. What a member holds is seen through `to_json`, so one that it does not write back is
/// not checked.
template <detail::MeantAsEvent E>
E decode(const Event& event) {
  constexpr bool converts = requires(const nlohmann::json& json) { json.get<E>(); };
  static_assert(converts,
                "an event type needs from_json and a default constructor: write "
                "ONCEWARD_EVENT(Type, members...) after it, in its namespace");
  if constexpr (converts) {
    const detail::Decoding decoding{event, detail::tag_of<E>(), detail::round_trip<E>};
    try {
      const nlohmann::json parsed = detail::json_value(event.payload);
      E decoded = parsed.template get<E>();
#if JSON_DIAGNOSTICS
      decoding.check();
#else
      decoding.check(parsed, detail::echo_of(decoded));
#endif
      return decoded;
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const Undecodable&) {
      throw;
    } catch (const std::exception& error) {
      decoding.explain(error);
    }
  }
}

}  // namespace onceward
