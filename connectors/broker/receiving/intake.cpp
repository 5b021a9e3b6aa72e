#include "connectors/broker/receiving/intake.hpp"

#include <onceward/redact.hpp>

#include "runtime/delivery/death_notice.hpp"
#include "runtime/event/event_format.hpp"
#include "runtime/transaction/transaction_core.hpp"

namespace onceward::broker {
namespace {

void bury(detail::Session& session, const EventId& id, const NewEvent& event,
          const Arrival::Defect& defect) {
  const detail::ClaimedRow row{
      .ref = {id, detail::Fence{1}},
      .event = {.id = id, .tag = event.tag, .attempt = 0},
      .headers_json = detail::headers_column(event.options.headers).value_or("")};
  session.bury({.ref = row.ref,
                .action = detail::Settlement::Action::dead,
                .error = defect.error,
                .notices = detail::notices_of(row, {}, defect.error, EventId::generate())},
               defect.body);
}

void commit(const AnyStore& store, std::vector<Arrival> arrivals, Monitor& monitor) {
  std::vector<NewEvent> events;
  events.reserve(arrivals.size());
  for (Arrival& each : arrivals) events.push_back(std::move(each.event));
  std::vector<Appended> appended;
  detail::transact(*detail::Access::core(store), [&](detail::TransactionCore& transaction) {
    appended = transaction.append(events);
    for (std::size_t at = 0; at < events.size(); ++at) {
      const std::optional<Arrival::Defect>& defect = arrivals[at].defect;
      if (!defect || appended[at].duplicate) continue;
      bury(transaction.session(), appended[at].id, events[at], *defect);
    }
  });
  Status::Received received;
  for (std::size_t at = 0; at < events.size(); ++at) {
    const std::optional<Arrival::Defect>& defect = arrivals[at].defect;
    ++(appended[at].duplicate ? received.repeats
       : defect               ? received.dead_letters
                              : received.stored);
    if (!defect || appended[at].duplicate) continue;
    monitor.log(LogLevel::warning, "dead letter",
                {{"event", LogField::Word{appended[at].id.str()}},
                 {"tag", events[at].tag},
                 {"error", redacted(defect->error)}});
  }
  monitor.progress(received);
}

}  // namespace

void take_in(const AnyStore& store, std::string_view source, std::span<const Message> messages,
             Monitor& monitor) {
  std::vector<Arrival> arrivals;
  arrivals.reserve(messages.size());
  for (const Message& message : messages) arrivals.push_back(arrival_of(source, message));
  try {
    commit(store, std::move(arrivals), monitor);
  } catch (const InvalidInput& error) {
    // The events were valid, so this is a store with smaller rows, or a middleware's refusal.
    if (messages.size() == 1) {
      commit(store, {remains_of(source, messages.front(), error.what())}, monitor);
      return;
    }
    take_in(store, source, messages.first(messages.size() / 2), monitor);
    take_in(store, source, messages.subspan(messages.size() / 2), monitor);
  }
}

}  // namespace onceward::broker
