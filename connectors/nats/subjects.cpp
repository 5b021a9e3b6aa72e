#include "connectors/nats/subjects.hpp"

#include <algorithm>

#include "connectors/http/text.hpp"

namespace onceward::nats {

std::optional<std::string> filter_defect(std::string_view filter) {
  // The server closes the connection when a line of its protocol passes 4 KiB.
  constexpr std::size_t most_bytes = 1024;
  if (filter.size() > most_bytes) return "is longer than 1,024 bytes";
  // A space or a line break would end the subject, and the rest would be read as protocol.
  if (std::ranges::any_of(filter, [](unsigned char c) { return c <= ' ' || c == 0x7F; })) {
    return "has a space or a control character";
  }
  if (filter.empty() || filter.starts_with('.') || filter.ends_with('.') ||
      filter.find("..") != std::string_view::npos) {
    return "has an empty part before or after a dot";
  }
  return std::nullopt;
}

std::optional<std::string> subject_defect(std::string_view subject) {
  if (auto defect = filter_defect(subject)) return defect;
  if (std::ranges::any_of(http::split(subject, "."),
                          [](std::string_view part) { return part == "*" || part == ">"; })) {
    return "has a wildcard";
  }
  // Whoever can append an event could otherwise call JetStream's API with it.
  if (subject.starts_with('$') || subject.starts_with("_INBOX.")) return "is one of NATS's own";
  return std::nullopt;
}

std::optional<std::string> name_defect(std::string_view name) {
  if (name.empty()) return "is empty";
  if (name.find_first_of(".*>/\\") != std::string_view::npos) return "has one of . * > / and \\";
  return filter_defect(name);
}

}  // namespace onceward::nats
