#include "runtime/operations/selection.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <charconv>
#include <onceward/words.hpp>
#include <set>

#include "runtime/base/text/text.hpp"
#include "runtime/operations/causes.hpp"
#include "runtime/transaction/store_core.hpp"

namespace onceward::detail {
namespace {

constexpr std::size_t most_names_listed = 10;

bool is_subscribed(OperationsBackend& backend, std::string_view name) {
  return std::ranges::count(backend.subscriptions(), name, &Census::Subscription::subscriber) > 0;
}

}  // namespace

Backend& backend_of(const AnyStore& store) { return Access::core(store)->backend(); }

OperationsBackend& operations_of(const AnyStore& store) { return backend_of(store).operations(); }

Selection select(OperationsBackend& backend, const Filter& filter, Selection::Rows rows) {
  if (filter.tag) check_name("tag", *filter.tag);
  if (filter.subscriber) check_name("subscriber name", *filter.subscriber);
  if (filter.key) check_name("ordering key", *filter.key);
  if (filter.group) check_name("group", *filter.group);
  if (filter.cause) check_cause_id(*filter.cause);

  Selection selection{rows, filter.ids, filter.tag, filter.subscriber, filter.key};
  selection.group = filter.group;
  selection.failed_by = filter.failed_by;
  const Timestamp now = filter.since || filter.until ? backend.now() : Timestamp{};
  const auto time_of = [&](const Moment& moment) {
    const Duration* const ago = std::get_if<Duration>(&moment);
    if (ago == nullptr) return std::get<Timestamp>(moment);
    if (*ago < Duration::zero()) throw InvalidInput{"a filter's duration cannot be negative"};
    return now - *ago;
  };
  if (filter.since) selection.since = time_of(*filter.since);
  if (filter.until) selection.until = time_of(*filter.until);
  if (selection.until && selection.since > selection.until) {
    throw InvalidInput{fmt::format("since ({}) is later than until ({}); swap them",
                                   format_time(*selection.since), format_time(*selection.until))};
  }
  if (filter.subscriber && !is_subscribed(backend, *filter.subscriber) &&
      backend.rows({.subscriber = filter.subscriber}, {.rows = 1}).empty()) {
    refuse_unknown_subscriber(backend, *filter.subscriber);
  }
  return selection;
}

void require_events(OperationsBackend& backend, const EventIds& ids) {
  if (!ids.only) return;
  std::set<EventId> unseen{ids.only->begin(), ids.only->end()};
  walk(backend, {.ids = ids}, all_rows, [&](const StoredRow& stored) {
    unseen.erase(stored.row.id);
    return !unseen.empty();
  });
  if (!unseen.empty()) refuse_unknown_event(*unseen.begin());
}

void check_page_limit(std::size_t limit) {
  if (limit > 0 && limit <= PageRequest::most_rows) return;
  throw InvalidInput{
      fmt::format("the limit is {}; it must be from 1 to {}", limit, PageRequest::most_rows)};
}

std::pair<std::int64_t, std::string_view> split_cursor(std::string_view cursor) {
  std::int64_t number = 0;
  const auto [rest, error] = std::from_chars(cursor.data(), cursor.data() + cursor.size(), number);
  const std::string_view tail = cursor.substr(rest - cursor.data());
  if (error != std::errc{} || !tail.starts_with('_')) refuse_cursor(cursor);
  return {number, tail.substr(1)};
}

void refuse_cursor(std::string_view cursor) {
  throw InvalidInput{excerpt(cursor) + " is not a cursor; start again from the first page"};
}

void refuse_unknown_event(const EventId& id) {
  throw NotFound{
      fmt::format("no event has the id {}; check the id and the database, or it may be past its "
                  "retention, discarded, or a timer that has not fired",
                  id.str())};
}

void refuse_unknown_subscriber(OperationsBackend& backend, std::string_view name) {
  throw NotFound{describe_unknown_subscriber(backend, name)};
}

std::string describe_unknown_subscriber(OperationsBackend& backend, std::string_view name) {
  std::set<std::string> known;
  for (const auto& subscription : backend.subscriptions()) {
    known.insert(excerpt(subscription.subscriber));
  }
  std::string advice = known.empty() ? "none has subscribed yet" : "the subscribers are ";
  for (std::size_t listed = 0; const std::string& each : known) {
    if (listed++ == most_names_listed) {
      advice += fmt::format(" and {} more", known.size() - most_names_listed);
      break;
    }
    advice += (listed > 1 ? ", " : "") + each;
  }
  return fmt::format("there is no subscriber {}; {}", excerpt(name), advice);
}

void walk(OperationsBackend& backend, const Selection& selection, Window window,
          const std::function<bool(StoredRow&)>& visit) {
  for (bool more = true; more;) {
    std::vector<StoredRow> rows = backend.rows(selection, window);
    more = rows.size() == window.rows;
    for (StoredRow& row : rows) {
      window.after = row.place;
      if (!visit(row)) return;
    }
  }
}

}  // namespace onceward::detail
