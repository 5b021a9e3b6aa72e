#include <spdlog/fmt/fmt.h>

#include <algorithm>

#include "runtime/unit.hpp"

namespace onceward::detail {
namespace {

bool may_be_repeat(const NewEvent& event) { return event.options.id || event.options.operation_id; }

}  // namespace

std::vector<Appended> Unit::append(std::span<const NewEvent> events) {
  std::ranges::for_each(events, [](const NewEvent& event) { validate(event); });
  if (events.empty()) return {};
  appended_ = true;
  std::vector<Appended> results;
  if (std::ranges::any_of(events, may_be_repeat)) {
    nested([&](Unit&) { results = append_deduplicated(events); });
    return results;
  }
  std::vector<NewRow> rows;
  for (const NewEvent& event : events) {
    rows.push_back({EventId::generate(), &event});
    results.push_back({rows.back().id});
  }
  session_->insert(rows);
  return results;
}

std::vector<Appended> Unit::append_deduplicated(std::span<const NewEvent> events) {
  constexpr std::string_view kind = "operation";
  std::vector<std::string> operations;
  for (const NewEvent& event : events) {
    if (event.options.operation_id) operations.push_back(*event.options.operation_id);
  }
  session_->foresee_intents(kind, "", operations);

  std::vector<Appended> results;
  std::vector<NewRow> rows;
  for (const NewEvent& event : events) {
    const EventId id = event.options.id ? *event.options.id : EventId::generate();
    std::optional<Intent> first;
    if (event.options.operation_id) {
      first = session_->add_intent({kind, "", *event.options.operation_id}, {"", id.str()});
    }
    results.push_back({first ? EventId::parse(first->result).value() : id, first.has_value()});
    if (!first) rows.push_back({id, &event});
  }
  const std::vector<Session::Insertion> insertions = session_->insert_if_absent(rows);
  for (std::size_t at = 0; at < rows.size(); ++at) {
    const std::size_t index = rows[at].event - events.data();
    if (insertions[at] == Session::Insertion::conflict) {
      throw Conflict{fmt::format("the id {} belongs to an event with another tag or payload; give "
                                 "this event an id of its own",
                                 rows[at].id.str()),
                     index};
    }
    results[index].duplicate = insertions[at] == Session::Insertion::duplicate;
  }
  return results;
}

}  // namespace onceward::detail
