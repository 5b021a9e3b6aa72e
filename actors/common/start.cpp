#include "actors/common/start.hpp"

#include <algorithm>

#include "runtime/operations/doctor/soundness.hpp"
#include "runtime/operations/flow/configuring.hpp"
#include "runtime/operations/subscribers/subscribing.hpp"
#include "runtime/operations/waiting/rules.hpp"
#include "runtime/store/operations_backend.hpp"

namespace onceward::detail {
namespace {

void warn_of_dropped_tags(const Log& log, const std::string& name, const Registry& registry) {
  const auto known = registry.subscribers.find(name);
  if (known == registry.subscribers.end() || known->second.dropped.empty()) return;
  log.warning(
      "a subscription has no handler here, so its events wait and hold back their keys; "
      "unless another worker handles it, end it with `" +
          unsubscribe_command(name, known->second.dropped) + '`',
      {{"subscriber", name}, {"tag", known->second.dropped.front()}});
}

void check_database(StoreCore& core, const Context& context) {
  refuse_if_any(core.backend().upkeep().defects());
  try {
    // A relay that goes on reads the rest if an event stalls, so no backlog delays its start.
    rebuild_and_log(core, context,
                    context.mode == Mode::continuous ? Depth::keyed_rows : Depth::routed_rows);
    core.note_checked();
  } catch (const Unavailable&) {
    // Ignored: a backlog that is too large to read in time must still be delivered.
  }
}

SubscriberRequest request_for(const Subscriber& subscriber, StoreCore& core,
                              const Context& context) {
  const SubscriberOptions& own = subscriber.options;
  return {.name = subscriber.name,
          .tags = context.recorded ? tags_not_ended(core, subscriber) : subscriber.tags(),
          .start = own.start ? own.start : context.config->options().start,
          .formerly = context.config->former_name(subscriber),
          .has_start = own.start.has_value(),
          .can_rebuild = !subscriber.calls_outside() && !subscriber.mourns,
          .keeps_receipts = subscriber.has(HandlerKind::adds),
          .subscribed_since =
              context.recorded ? std::optional<Timestamp>{context.recorded_at} : std::nullopt};
}

void record_all(StoreCore& core, Context& context) {
  std::vector<const Subscriber*> all;
  for (const Subscriber& subscriber : context.config->subscribers()) all.push_back(&subscriber);
  const Timestamp now = core.backend().operations().now();
  const Registry registry = record_subscribers(core, context, all);
  for (std::size_t at = 0; at < all.size(); ++at) {
    context.subscribers[at].lag = registry.is_behind(all[at]->name) ? Lag::at_start : Lag::none;
    warn_of_dropped_tags(context.config->log(), all[at]->name, registry);
  }
  if (!context.recorded) context.recorded_at = now;
  context.recorded = true;
}

}  // namespace

void prepare_to_claim(StoreCore& core, Context& context) {
  // A relay that only cleans may have a role that could not work.
  if (context.subscribers.empty()) {
    context.recorded = true;
    return;
  }
  core.env().reach(Failpoint::before_subscribe);
  if (context.mode == Mode::continuous || !core.was_just_checked()) check_database(core, context);
  rebuild_and_log(core, context, Depth::few_rows);
  record_all(core, context);
}

Registry record_subscribers(StoreCore& core, Context& context,
                            std::span<const Subscriber* const> subscribers) {
  std::vector<SubscriberRequest> requests;
  std::vector<WorkerRecord::Duty> recorded;
  for (const Subscriber* each : subscribers) {
    SubscriberRequest request = request_for(*each, core, context);
    if (request.tags.empty()) continue;
    requests.push_back(std::move(request));
    recorded.push_back({.subscriber = each->name, .flow = flow_settings_of(each->options)});
  }
  Registry registry = subscribe(core, requests);
  for (const WorkerRecord::Duty& each : recorded) {
    core.note_first_name(each.subscriber, registry.recipient(each.subscriber).first_name);
  }
  context.limit_keeper.configure(core.backend(), registry, recorded);
  return registry;
}

std::vector<std::string> tags_not_ended(StoreCore& core, const Subscriber& subscriber) {
  const std::vector<std::string> ended = core.backend().operations().ended_tags(subscriber.name);
  std::vector<std::string> tags = subscriber.tags();
  std::erase_if(tags, [&](const auto& tag) { return std::ranges::count(ended, tag) > 0; });
  return tags;
}

bool rebuild_and_log(StoreCore& core, const Context& context, Depth depth) {
  const std::set<Drift> rebuilt = rebuild_what_drifted(core.backend().upkeep(), depth);
  for (const Drift drift : rebuilt) {
    context.config->log().warning(std::string{describe(drift)} + " That is mended now.");
  }
  if (!rebuilt.empty()) core.nudge();
  return !rebuilt.empty();
}

}  // namespace onceward::detail
