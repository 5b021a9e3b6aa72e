#include "runtime/event/names.hpp"

#include <spdlog/fmt/fmt.h>

#include <onceward/dead_letter.hpp>
#include <onceward/error.hpp>
#include <onceward/options.hpp>
#include <onceward/validate.hpp>

#include "runtime/base/text/text.hpp"
#include "runtime/event/tag_mistakes.hpp"

namespace onceward {

void validate_slice(std::string_view slice) {
  if (detail::is_slice(slice)) return;
  throw InvalidInput{fmt::format(
      "{} cannot name a slice (the part of a name before its first dot); use a lower-case letter, "
      "then up to 39 lower-case letters, digits or underscores",
      detail::excerpt(slice))};
}

void validate_subscriber(std::string_view name) {
  detail::check_name("subscriber name", name);
  for (std::size_t at = 0; at < name.size(); ++at) {
    if (name[at] == '*' || detail::starts_with_control(name.substr(at))) {
      throw InvalidInput{fmt::format("the subscriber name {} may not hold * or a control character",
                                     detail::excerpt(name))};
    }
  }
  detail::slice_of(name);
}

void validate_tag_pattern(std::string_view pattern) {
  detail::check_name("tag", pattern);
  if (const auto mistake = detail::tag_mistake(pattern)) {
    throw InvalidInput{
        fmt::format("the tag pattern {} {} For a tag that really is so, give its start and *",
                    detail::excerpt(pattern), *mistake)};
  }
  if (pattern == std::string{DeadLetter::event_tag} + '*') {
    throw InvalidInput{
        fmt::format("no pattern matches the tag {}; give it without the *", DeadLetter::event_tag)};
  }
  if (pattern.find('*') < pattern.size() - 1) {
    throw InvalidInput{fmt::format(
        "the tag pattern {} has a * before its end; use an exact tag, or a prefix and *",
        detail::excerpt(pattern))};
  }
}

}  // namespace onceward

namespace onceward::detail {

bool is_slice(std::string_view slice) {
  return !slice.empty() && slice.size() <= 40 && slice[0] >= 'a' && slice[0] <= 'z' &&
         slice.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == std::string_view::npos;
}

std::string_view slice_of(std::string_view consumer) {
  const std::size_t dot = consumer.find('.');
  if (dot == std::string_view::npos) return default_slice;
  validate_slice(consumer.substr(0, dot));
  return consumer.substr(0, dot);
}

bool tells_of_death(std::string_view tag) {
  return tag == DeadLetter::event_tag || tag.starts_with(on_dead_prefix);
}

bool matches(std::string_view pattern, std::string_view tag) {
  if (!pattern.ends_with('*')) return tag == pattern;
  return tag.starts_with(pattern.substr(0, pattern.size() - 1)) &&
         (!tells_of_death(tag) || pattern.starts_with(on_dead_prefix));
}

bool overlap(std::string_view left, std::string_view right) {
  return matches(left, right) || matches(right, left);
}

}  // namespace onceward::detail
