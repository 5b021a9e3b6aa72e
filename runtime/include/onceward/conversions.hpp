#pragma once

#include <array>
#include <chrono>
#include <concepts>
#include <cstdint>
#include <deque>
#include <exception>
#include <limits>
#include <list>
#include <map>
#include <nlohmann/json.hpp>
#include <onceward/error.hpp>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

/// Defines `to_json` and `from_json` for an event, or for a struct inside one. Write it after the
/// struct, in its namespace, with up to 63 public members: `ONCEWARD_EVENT(Paid, id, cents)`.
///
/// - A `std::optional` member may be absent or null, and no other. An empty one is not written.
/// - A time point of the system clock is ISO 8601 text in UTC, in the years 0000 to 9999. Reading
///   takes any offset, and rounds down to the member's precision.
/// - An enumeration needs conversions of its own, as from `NLOHMANN_JSON_SERIALIZE_ENUM`. A value
///   that they do not list is refused. So is a second name for their first entry.
/// - These hold inside a vector, deque, list, array, pair, tuple, set or map too, ordered or not.
/// - Any other type is left to its own conversions. So is a time point or a container for which
///   the program specializes `nlohmann::adl_serializer`.
///
/// What is refused is `Undecodable` from `decode`, and `InvalidInput` from `encode`.
#define ONCEWARD_EVENT(Type, ...)                                                              \
  [[maybe_unused]] inline void onceward_members(::onceward::detail::Members<Type>&);           \
  [[maybe_unused]] inline void to_json(::nlohmann::json& onceward_json,                        \
                                       const Type& onceward_event) {                           \
    onceward_json = ::onceward::detail::Members<Type>::write(onceward_event, {});              \
  }                                                                                            \
  [[maybe_unused]] inline void from_json(const ::nlohmann::json& onceward_json,                \
                                         ::std::type_identity_t<Type>& onceward_event) {       \
    ::onceward::detail::Members<Type>::read(onceward_json, onceward_event, {});                \
  }                                                                                            \
  inline void onceward_members(                                                                \
      [[maybe_unused]] ::onceward::detail::Members<Type>& onceward_visit) {                    \
    using OncewardEvent [[maybe_unused]] = Type;                                               \
    __VA_OPT__(NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(ONCEWARD_DETAIL_MEMBER, __VA_ARGS__))) \
  }

#define ONCEWARD_DETAIL_MEMBER(member) onceward_visit(#member, &OncewardEvent::member);

namespace onceward::detail {

/// A value that `ONCEWARD_EVENT` refuses. Its text names the member, and never the value.
class Misfit : public InvalidInput {
 public:
  using InvalidInput::InvalidInput;
};

/// Where a value lies in the struct that is being converted.
struct MemberPath {
  const MemberPath* parent = nullptr;      ///< Null for the struct itself.
  std::optional<std::string_view> name{};  ///< None in an array.
  std::size_t index = 0;

  [[nodiscard]] MemberPath member(std::string_view inner) const { return {this, inner}; }
  [[nodiscard]] MemberPath element(std::size_t at) const { return {this, std::nullopt, at}; }

  /// Throws a `Misfit` that has `complaint` after the member's name.
  [[noreturn]] void refuse(std::string_view complaint) const;
};

/// How a type of time point counts. One of the first two is 1.
struct TickScale {
  std::int64_t seconds_per_tick = 1;
  std::int64_t ticks_per_second = 1;
  std::int64_t least = 0;
  std::int64_t most = 0;
};

/// These two throw `Misfit`.
std::string write_ticks(std::int64_t ticks, const TickScale& scale, const MemberPath& path);
std::int64_t read_ticks(std::string_view text, const TickScale& scale, const MemberPath& path);

namespace probing {

// This hides, or ties with, nlohmann's conversion of every enumeration to its number. Only a
// conversion for the one type is a better match.
template <class Json, class Enum>
void to_json(Json&, Enum) = delete;

template <class Enum>
concept HasToJson = requires(nlohmann::json& json, const Enum& value) { to_json(json, value); };

struct Unrelated {
  friend void to_json(nlohmann::json& json, const Unrelated& /*unused*/) { json = nullptr; }
};

// The primary template writes a value of any type, and a specialization only one of its own.
template <class T>
concept HasSerializer =
    !requires(nlohmann::json& json) { nlohmann::adl_serializer<T>::to_json(json, Unrelated{}); };

}  // namespace probing

template <class T, template <class...> class Template>
inline constexpr bool is_instance = false;
template <template <class...> class Template, class... Arguments>
inline constexpr bool is_instance<Template<Arguments...>, Template> = true;

template <class T, template <class...> class... Templates>
concept StandardAs = (is_instance<T, Templates> || ...) && !probing::HasSerializer<T>;

template <class T>
concept HasOwnConversions =
    std::constructible_from<nlohmann::json, const T&> && requires(const nlohmann::json& json) {
      { json.get<T>() } -> std::same_as<T>;
    };

template <class Enum>
concept NamedEnum = std::is_enum_v<Enum> && HasOwnConversions<Enum> &&
                    (probing::HasToJson<Enum> || probing::HasSerializer<Enum>);

template <class T>
concept SystemTime = StandardAs<T, std::chrono::time_point> &&
                     std::same_as<typename T::clock, std::chrono::system_clock>;

/// Its every value has a decimal fraction that ends, so its text loses nothing.
template <class T>
concept DecimalTime =
    SystemTime<T> && std::integral<typename T::rep> &&
    std::in_range<std::int64_t>(std::numeric_limits<typename T::rep>::max()) &&
    (T::period::den == 1 || (T::period::num == 1 && std::atto::den % T::period::den == 0));

template <class T>
concept TextKeyedMap = StandardAs<T, std::map, std::unordered_map> &&
                       std::convertible_to<typename T::key_type, std::string> &&
                       std::constructible_from<typename T::key_type, std::string>;

/// As nlohmann does, this writes a map with other keys than text as an array of pairs.
template <class T>
concept GrowingArray =
    !TextKeyedMap<T> && StandardAs<T, std::vector, std::deque, std::list, std::set,
                                   std::unordered_set, std::map, std::unordered_map>;

template <class T>
class Members;

template <class T>
concept HasMembers = requires(Members<T>& members) { onceward_members(members); };

template <class T>
inline constexpr bool is_std_array = false;
template <class T, std::size_t size>
inline constexpr bool is_std_array<std::array<T, size>> =
    !probing::HasSerializer<std::array<T, size>>;

/// Fails to compile, once for each type however often it is called.
template <class T>
[[noreturn]] void reject_member_type() {
  constexpr bool is_view = std::same_as<T, std::string_view>;
  static_assert(!std::is_enum_v<T>,
                "an enumeration in an event needs names: write NLOHMANN_JSON_SERIALIZE_ENUM(Enum, "
                "{{Enum::a, \"a\"}, ...}) after it, in its namespace");
  static_assert(!SystemTime<T>,
                "a time point in an event must count whole ticks: make it a std::chrono::sys_time "
                "of a standard duration, such as microseconds");
  static_assert(!is_view, "an event must own its text: make the member a std::string");
  static_assert(std::is_enum_v<T> || SystemTime<T> || is_view,
                "a member's type has no conversions: write ONCEWARD_EVENT(Type, members...) after "
                "that type, in its namespace, or give it to_json and from_json");
  std::terminate();
}

/// The conversions of a type that `ONCEWARD_EVENT` has no rule for.
template <class T>
struct OwnConversion {
  // A view would point into a parsed payload that is gone when the handler runs.
  static constexpr bool usable =
      HasOwnConversions<T> && !std::is_enum_v<T> && !std::same_as<T, std::string_view>;

  static nlohmann::json write(const T& value, const MemberPath& /*path*/) {
    if constexpr (usable)
      return nlohmann::json(value);
    else
      reject_member_type<T>();
  }

  static T read(const nlohmann::json& json, const MemberPath& /*path*/) {
    if constexpr (usable)
      return json.get<T>();
    else
      reject_member_type<T>();
  }
};

template <class T>
struct Conversion : OwnConversion<T> {};

template <HasMembers T>
struct Conversion<T> {
  static nlohmann::json write(const T& value, const MemberPath& path) {
    return Members<T>::write(value, path);
  }

  static T read(const nlohmann::json& json, const MemberPath& path) {
    T value{};
    Members<T>::read(json, value, path);
    return value;
  }
};

template <class T>
struct Conversion<std::optional<T>> {
  static nlohmann::json write(const std::optional<T>& value, const MemberPath& path) {
    return value ? Conversion<T>::write(*value, path) : nlohmann::json{};
  }

  static std::optional<T> read(const nlohmann::json& json, const MemberPath& path) {
    if (json.is_null()) return std::nullopt;
    return std::optional<T>{std::in_place, Conversion<T>::read(json, path)};
  }
};

// In both directions, NLOHMANN_JSON_SERIALIZE_ENUM takes its first entry for what it does not list.
template <NamedEnum T>
struct Conversion<T> {
  static nlohmann::json write(T value, const MemberPath& path) {
    nlohmann::json json(value);
    if (json.get<T>() != value) {
      path.refuse("has a value with no name; list it in NLOHMANN_JSON_SERIALIZE_ENUM");
    }
    return json;
  }

  static T read(const nlohmann::json& json, const MemberPath& path) {
    const T value = json.get<T>();
    if (nlohmann::json(value) != json && value == fallback(json)) {
      path.refuse("has a value that its enumeration lacks; add the value, or mend the producer");
    }
    return value;
  }

 private:
  /// What an unknown value of the same kind as `json` is read as. None if it is refused.
  static std::optional<T> fallback(const nlohmann::json& json) {
    try {
      if (json.is_number()) return nlohmann::json(std::numeric_limits<int>::min()).get<T>();
      return nlohmann::json("\x01 no such name").get<T>();
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const std::exception&) {
      return std::nullopt;
    }
  }
};

template <DecimalTime T>
struct Conversion<T> {
  static constexpr TickScale scale{T::period::num, T::period::den, T::duration::min().count(),
                                   T::duration::max().count()};

  static nlohmann::json write(T value, const MemberPath& path) {
    return write_ticks(value.time_since_epoch().count(), scale, path);
  }

  static T read(const nlohmann::json& json, const MemberPath& path) {
    if (!json.is_string()) path.refuse("has the wrong type: a time must be ISO 8601 text");
    const std::int64_t ticks = read_ticks(json.get_ref<const std::string&>(), scale, path);
    return T{typename T::duration{static_cast<typename T::rep>(ticks)}};
  }
};

inline void require_object(const nlohmann::json& json, const MemberPath& path) {
  if (!json.is_object()) path.refuse("has the wrong type: it must be an object");
}

inline void require_array(const nlohmann::json& json, const MemberPath& path,
                          std::optional<std::size_t> size = {}) {
  if (!json.is_array()) path.refuse("has the wrong type: it must be an array");
  if (size && json.size() != *size) path.refuse("must have a length of " + std::to_string(*size));
}

template <class Range>
nlohmann::json write_elements(const Range& range, const MemberPath& path) {
  auto json = nlohmann::json::array();
  for (const auto& element : range) {
    json.push_back(
        Conversion<typename Range::value_type>::write(element, path.element(json.size())));
  }
  return json;
}

template <GrowingArray T>
struct Conversion<T> {
  static nlohmann::json write(const T& value, const MemberPath& path) {
    return write_elements(value, path);
  }

  static T read(const nlohmann::json& json, const MemberPath& path) {
    require_array(json, path);
    T value;
    for (std::size_t at = 0; at < json.size(); ++at) {
      value.insert(value.end(),
                   Conversion<typename T::value_type>::read(json[at], path.element(at)));
    }
    return value;
  }
};

template <class T>
  requires is_std_array<T>
struct Conversion<T> {
  static nlohmann::json write(const T& value, const MemberPath& path) {
    return write_elements(value, path);
  }

  static T read(const nlohmann::json& json, const MemberPath& path) {
    T value{};
    require_array(json, path, value.size());
    for (std::size_t at = 0; at < value.size(); ++at) {
      value[at] = Conversion<typename T::value_type>::read(json[at], path.element(at));
    }
    return value;
  }
};

template <StandardAs<std::pair, std::tuple> T>
struct Conversion<T> {
  template <std::size_t at>
  using Part = Conversion<std::remove_const_t<std::tuple_element_t<at, T>>>;
  static constexpr std::make_index_sequence<std::tuple_size_v<T>> indexes{};

  static nlohmann::json write(const T& value, const MemberPath& path) {
    return [&]<std::size_t... at>(std::index_sequence<at...>) {
      auto json = nlohmann::json::array();
      (json.push_back(Part<at>::write(std::get<at>(value), path.element(at))), ...);
      return json;
    }(indexes);
  }

  static T read(const nlohmann::json& json, const MemberPath& path) {
    require_array(json, path, indexes.size());
    return [&]<std::size_t... at>(std::index_sequence<at...>) {
      return T{Part<at>::read(json[at], path.element(at))...};
    }(indexes);
  }
};

template <TextKeyedMap T>
struct Conversion<T> {
  using Mapped = Conversion<typename T::mapped_type>;

  static nlohmann::json write(const T& value, const MemberPath& path) {
    auto json = nlohmann::json::object();
    for (const auto& [key, mapped] : value) {
      const std::string& name = key;
      json[name] = Mapped::write(mapped, path.member(name));
    }
    return json;
  }

  static T read(const nlohmann::json& json, const MemberPath& path) {
    require_object(json, path);
    T value;
    for (const auto& [name, mapped] : json.get_ref<const nlohmann::json::object_t&>()) {
      value.emplace(name, Mapped::read(mapped, path.member(name)));
    }
    return value;
  }
};

/// Visits the members of a `T`. One class both reads and writes, so that the macro names each
/// member once, and the compiler reports a mistake in one once.
template <class T>
class Members {
 public:
  static nlohmann::json write(const T& value, const MemberPath& path) {
    auto json = nlohmann::json::object();
    Members members{Writing{&value, &json}, path};
    onceward_members(members);
    return json;
  }

  static void read(const nlohmann::json& json, T& value, const MemberPath& path) {
    require_object(json, path);
    Members members{Reading{&json, &value}, path};
    onceward_members(members);
  }

  template <class Member, class Owner>
  void operator()(const char* name, Member Owner::* member) const {
    constexpr bool is_optional = is_instance<Member, std::optional>;
    const MemberPath path = path_->member(name);
    if (writing_.from != nullptr) {
      const Member& value = writing_.from->*member;
      if constexpr (is_optional) {
        if (!value) return;
      }
      (*writing_.to)[name] = Conversion<Member>::write(value, path);
    } else if (is_optional && !reading_.from->contains(name)) {
      reading_.to->*member = Conversion<Member>::read(nullptr, path);
    } else {
      reading_.to->*member = Conversion<Member>::read(reading_.from->at(name), path);
    }
  }

 private:
  struct Writing {
    const T* from = nullptr;
    nlohmann::json* to = nullptr;
  };
  struct Reading {
    const nlohmann::json* from = nullptr;
    T* to = nullptr;
  };

  Members(Writing writing, const MemberPath& path) : writing_{writing}, path_{&path} {}
  Members(Reading reading, const MemberPath& path) : reading_{reading}, path_{&path} {}

  Writing writing_{};
  Reading reading_{};
  const MemberPath* path_;
};

}  // namespace onceward::detail
