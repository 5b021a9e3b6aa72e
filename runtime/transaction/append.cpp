#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>

#include "runtime/base/bytes.hpp"
#include "runtime/base/text/text.hpp"
#include "runtime/transaction/cause.hpp"
#include "runtime/transaction/former_keys.hpp"
#include "runtime/transaction/middleware.hpp"
#include "runtime/transaction/transaction_core.hpp"

namespace onceward::detail {
namespace {

using Insertion = Session::Insertion;

/// Its fingerprint is the event's tag, and its result the event's id. Release 0.1 left the
/// fingerprint empty.
constexpr std::string_view operation_kind = "operation";
/// Its fingerprint is a hash of the event's tag and payload.
constexpr std::string_view own_id_kind = "event_id";

bool may_be_repeat(const NewEvent& event) { return event.options.id || event.options.operation_id; }

bool is_timer(const NewEvent& event) { return event.options.timer.has_value(); }

EventId event_of(const Intent& operation) { return EventId::parse(operation.result).value(); }

/// Keeps the intent that each operation id stands for its event's id. A repeat gets the id that it
/// stood for first.
void keep_operation_ids(Session& session, std::span<const NewEvent> events,
                        std::span<Appended> results) {
  std::vector<std::size_t> indexes;
  std::vector<NewIntent> intents;
  for (std::size_t index = 0; index < events.size(); ++index) {
    const std::optional<std::string>& operation = events[index].options.operation_id;
    if (!operation) continue;
    indexes.push_back(index);
    intents.push_back({*operation, {events[index].tag, results[index].id.str()}});
  }
  const auto firsts = session.add_intents(operation_kind, "", intents);
  for (std::size_t at = 0; at < firsts.size(); ++at) {
    const std::optional<Intent>& first = firsts[at];
    if (!first) continue;
    const std::string& tag = events[indexes[at]].tag;
    if (!first->fingerprint.empty() && first->fingerprint != tag) {
      throw Conflict{
          fmt::format("the operation id {} belongs to an event with the tag {}, so one "
                      "with the tag {} is no repeat; give each event an id of its own",
                      excerpt(intents[at].key), excerpt(first->fingerprint), excerpt(tag)),
          indexes[at]};
    }
    results[indexes[at]] = {event_of(*first), true};
  }
}

[[noreturn]] void refuse_taken_id(const EventId& id, std::size_t index) {
  throw Conflict{fmt::format("the id {} belongs to an event with another tag or payload; give "
                             "this event an id of its own",
                             id.str()),
                 index};
}

/// Keeps the own id of each event that is no repeat so far, as an intent, which outlives its rows.
void keep_own_ids(Session& session, std::span<const NewEvent> events, std::span<Appended> results) {
  std::vector<std::size_t> indexes;
  std::vector<NewIntent> intents;
  for (std::size_t index = 0; index < events.size(); ++index) {
    const NewEvent& event = events[index];
    if (!event.options.id || results[index].duplicate) continue;
    indexes.push_back(index);
    intents.push_back(
        {event.options.id->str(), {to_hex(sha256(sha256(event.payload) + event.tag)), ""}});
  }
  const auto firsts = session.add_intents(own_id_kind, "", intents);
  for (std::size_t at = 0; at < firsts.size(); ++at) {
    const std::optional<Intent>& first = firsts[at];
    Appended& result = results[indexes[at]];
    if (first && first->fingerprint != intents[at].intent.fingerprint)
      refuse_taken_id(result.id, indexes[at]);
    result.duplicate = first.has_value();
  }
}

/// A session can read an intent only by trying to write it. So give it this under a savepoint, and
/// undo that.
NewIntent probe_for(std::string_view operation) { return {std::string{operation}, {"probe", ""}}; }

bool is_known(Session& session, std::string_view operation) {
  return session.add_intents(operation_kind, "", std::array{probe_for(operation)})
      .front()
      .has_value();
}

/// Whether `event` may be a repeat of the event `id`: its own operation id is unknown, and any row
/// with that id has the same tag and payload.
bool may_repeat(Session& session, NewEvent event, const EventId& id) {
  const std::optional<std::string>& operation = event.options.operation_id;
  event.options.id = id;
  const NewRow row{id, &event};
  session.savepoint();
  const bool may = !(operation && is_known(session, *operation)) &&
                   session.insert_if_absent({&row, 1}).front() != Insertion::conflict;
  session.undo_savepoint();
  return may;
}

}  // namespace

std::vector<Appended> TransactionCore::append(std::span<const NewEvent> events) {
  if (events.empty()) return {};
  const Heritage heritage = CauseScope::heritage();
  const auto middleware = core_->middleware();
  if (heritage.empty() && !middleware) return append_as_given(events);
  std::vector<NewEvent> changed{events.begin(), events.end()};
  for (NewEvent& event : changed) inherit(event.options, heritage);
  if (!middleware) return append_as_given(changed);

  std::vector<Appended> results;
  bool is_stored = false;
  const Work through_middleware = [&](TransactionCore&) {
    run_through(std::span{*middleware}, std::span{changed}, [&] {
      results = append_as_given(changed);
      is_stored = true;
    });
  };
  // An error means that nothing was appended, even one that a middleware throws after `next`. To
  // forbid the commit spares a savepoint, but only in a transaction that Onceward commits.
  if (joined_ != nullptr) {
    nested(through_middleware);
    return results;
  }
  try {
    through_middleware(*this);
  } catch (...) {
    broken_ = broken_ || is_stored;
    throw;
  }
  return results;
}

std::vector<Appended> TransactionCore::append_as_given(std::span<const NewEvent> events) {
  std::ranges::for_each(events, [](const NewEvent& event) { validate(event); });
  const bool has_timers = std::ranges::any_of(events, is_timer);
  news_.timers |= has_timers;
  news_.events |= !std::ranges::all_of(events, is_timer);
  std::vector<Appended> results;
  if (std::ranges::any_of(events, may_be_repeat) || (has_timers && events.size() > 1)) {
    nested([&](TransactionCore&) { results = append_deduplicated(events); });
    return results;
  }
  std::vector<NewRow> rows;
  for (const NewEvent& event : events) {
    rows.push_back({core_->env().new_event_id(), &event});
    results.push_back({rows.back().id});
  }
  has_timers ? session_->set_timers(rows) : session_->insert(rows);
  return results;
}

std::vector<Appended> TransactionCore::append_deduplicated(std::span<const NewEvent> events) {
  std::vector<Appended> results;
  results.reserve(events.size());
  for (const NewEvent& event : events) {
    results.push_back({event.options.id ? *event.options.id : core_->env().new_event_id()});
  }
  keep_operation_ids(*session_, events, results);
  keep_own_ids(*session_, events, results);
  std::vector<NewRow> rows;
  std::vector<NewRow> timers;
  for (std::size_t index = 0; index < events.size(); ++index) {
    if (results[index].duplicate) continue;
    (is_timer(events[index]) ? timers : rows).push_back({results[index].id, &events[index]});
  }
  session_->set_timers(timers);
  // An id with no intent may still have a row: one whose id was generated, or that came by a plain
  // INSERT.
  const std::vector<Insertion> insertions = session_->insert_if_absent(rows);
  for (std::size_t at = 0; at < rows.size(); ++at) {
    const std::size_t index = rows[at].event - events.data();
    if (insertions[at] == Insertion::conflict) refuse_taken_id(rows[at].id, index);
    results[index].duplicate = insertions[at] == Insertion::duplicate;
  }
  return results;
}

std::map<const NewEvent*, EventId> find_by_former_keys(TransactionCore& transaction,
                                                       std::span<const FormerKey> keys) {
  std::map<const NewEvent*, EventId> repeats;
  if (keys.empty()) return repeats;
  Session& session = transaction.session();
  std::vector<NewIntent> probes;
  probes.reserve(keys.size());
  for (const FormerKey& key : keys) probes.push_back(probe_for(key.operation_id));
  session.savepoint();
  const auto firsts = session.add_intents(operation_kind, "", probes);
  for (std::size_t at = 0; at < keys.size(); ++at) {
    const std::optional<Intent>& first = firsts[at];
    if (!first || !first->fingerprint.empty()) continue;
    const EventId id = event_of(*first);
    if (may_repeat(session, *keys[at].event, id)) repeats.emplace(keys[at].event, id);
  }
  session.undo_savepoint();
  return repeats;
}

}  // namespace onceward::detail
