#include "connectors/broker/sending/envelope.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <onceward/wording.hpp>

#include "connectors/http/event_data.hpp"

namespace onceward::broker {
namespace {

std::string filled(const std::string& pattern, std::string_view tag) {
  return boost::replace_all_copy(pattern, "{tag}", tag);
}

}  // namespace

void Route::validate() const {
  const std::string example = filled(pattern, "a");
  const std::optional<std::string> defect = example.find_first_of("{}") == std::string::npos
                                                ? defect_of(example)
                                                : "has a { or }, and only {tag} is filled in";
  if (defect) throw InvalidInput{fmt::format("the {} {} {}", noun, in_quotes(pattern), *defect)};
}

std::string Route::destination_of(std::string_view tag) const {
  std::string name = filled(pattern, tag);
  if (const std::optional<std::string> defect = defect_of(name)) {
    throw PermanentError{fmt::format(
        "the tag makes a {0} that {2}: {1}. Give the subscriber a {0} without {{tag}}, or "
        "correct the tag, and then requeue the event",
        noun, in_quotes(name), *defect)};
  }
  return name;
}

void Envelope::validate() const {
  if (source.empty()) throw InvalidInput{"the source is empty; give a URI, such as /shop"};
}

MessageHeaders Envelope::headers_of(const Event& event) const {
  const std::string id = event.id.str();
  MessageHeaders headers{{id_header, id}, {tag_header, event.tag}};
  if (event.group) headers.emplace_back(group_header, *event.group);
  const auto attribute = [this](std::string_view name) { return std::string{prefix}.append(name); };
  const bool is_cloudevent = format == Format::cloudevents;
  if (is_cloudevent) {
    headers.insert(headers.end(), {{media_type_header, "application/json"},
                                   {attribute("specversion"), "1.0"},
                                   {attribute("id"), id},
                                   {attribute("source"), source},
                                   {attribute("type"), event.tag},
                                   {attribute("time"), format_time(event.created_at)}});
    if (event.key) headers.emplace_back(attribute("partitionkey"), *event.key);
  }
  const auto own = static_cast<std::ptrdiff_t>(headers.size());
  for (const auto& [given, value] : event.headers) {
    if (given == group_header || (is_cloudevent && given == http::data_type_header)) continue;
    std::string name = is_cloudevent && given.starts_with(attribute_prefix)
                           ? attribute(given.substr(attribute_prefix.size()))
                           : given;
    const auto is_same = [&](const auto& header) { return header.first == name; };
    if (std::none_of(headers.begin(), headers.begin() + own, is_same)) {
      headers.emplace_back(std::move(name), value);
    }
  }
  return headers;
}

}  // namespace onceward::broker
