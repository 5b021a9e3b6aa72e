// OpenTelemetry's conventions for messaging.

#include <algorithm>
#include <onceward/trace.hpp>
#include <onceward/wording.hpp>
#include <set>

#include "connectors/trace/w3c.hpp"

namespace onceward::trace {
namespace {

/// A span has a destination only if all of its events have the same tag.
SpanStart messaging_span(const std::string& operation, std::span<const std::string_view> tags) {
  SpanStart span{.name = operation,
                 .attributes = {{"messaging.system", "onceward"},
                                {"messaging.operation.name", operation},
                                {"messaging.operation.type", operation}}};
  const std::string_view tag = tags.front();
  if (std::ranges::all_of(tags, [&](std::string_view each) { return each == tag; })) {
    span.name.append(" ").append(tag);
    span.attributes.push_back({"messaging.destination.name", std::string{tag}});
  }
  if (tags.size() > 1) {
    span.attributes.push_back({"messaging.batch.message_count", std::int64_t{std::ssize(tags)}});
  }
  return span;
}

std::vector<Context> distinct_contexts(std::span<const Delivery> deliveries) {
  std::vector<Context> contexts;
  std::set<std::pair<decltype(Context::trace_id), decltype(Context::span_id)>> seen;
  for (const Delivery& delivery : deliveries) {
    std::optional<Context> context = Context::from(delivery.event().headers);
    if (context && seen.emplace(context->trace_id, context->span_id).second) {
      contexts.push_back(std::move(*context));
    }
  }
  return contexts;
}

SpanStart span_of(const AnyAttempt& attempt) {
  const std::span<const Delivery> deliveries = attempt.deliveries();
  std::vector<std::string_view> tags;
  tags.reserve(deliveries.size());
  for (const Delivery& delivery : deliveries) tags.emplace_back(delivery.event().tag);
  SpanStart span = messaging_span("process", tags);
  span.attributes.push_back({"messaging.consumer.group.name", std::string{attempt.subscriber()}});
  const Event& event = attempt.event();
  if (deliveries.size() == 1) {
    span.attributes.push_back({"messaging.message.id", event.id.str()});
    span.attributes.push_back({"onceward.attempt", std::int64_t{event.attempt}});
  }
  // A span has one parent, and a retry may come hours after the rest of its trace.
  if (deliveries.size() == 1 && event.attempt == 1) {
    span.parent = Context::from(event.headers);
  } else {
    span.links = distinct_contexts(deliveries);
  }
  return span;
}

SpanEnd span_end_of(const AttemptEnd& end) {
  constexpr std::array names{"succeeded", "failed",  "failed_for_good",
                             "timed_out", "snoozed", "put_off"};
  const std::string name = names.at(static_cast<std::size_t>(end.outcome));
  using enum AttemptEnd::Outcome;
  if (end.outcome == succeeded || end.outcome == snoozed) return {{{"onceward.outcome", name}}};
  return {{{"onceward.outcome", name}, {"error.type", name}}, printable(end.error)};
}

void hand_to_handler(const AnyAttempt& attempt, const Context& context) {
  std::set<std::string> stored;
  for (const Delivery& delivery : attempt.deliveries()) {
    for (const auto& [name, value] : delivery.event().headers) {
      if (name != parent_header && is_trace_header(name)) stored.insert(name);
    }
  }
  for (const std::string& name : stored) attempt.set_header(name, std::nullopt);
  attempt.set_header(parent_header, context.traceparent());
  if (!context.state.empty()) attempt.set_header(state_header, context.state);
}

bool lacks_trace(const NewEvent& event) {
  return std::ranges::none_of(event.options.headers,
                              [](const auto& header) { return is_trace_header(header.first); });
}

}  // namespace

void Attempts::operator()(const AnyAttempt& attempt, const Next& next) const {
  // A commit belongs to the span of its call, whose headers the event still has.
  if (attempt.is_commit()) return next();
  const std::shared_ptr<Span> span = tracer->start(span_of(attempt));
  if (const Context context = span->context(); context.is_valid())
    hand_to_handler(attempt, context);
  attempt.on_end([span](const AttemptEnd& end) { span->end(span_end_of(end)); });
  span->run(next);
}

void Appends::operator()(std::span<NewEvent> events, const Next& next) const {
  std::vector<std::string_view> tags;
  for (const NewEvent& event : events) {
    if (lacks_trace(event)) tags.emplace_back(event.tag);
  }
  if (tags.empty()) return next();
  SpanStart start = messaging_span("send", tags);
  start.kind = SpanStart::Kind::producer;
  start.parent = tracer->current();
  const std::shared_ptr<Span> span = tracer->start(std::move(start));
  const Context context = span->context();
  for (NewEvent& event : events) {
    if (!context.is_valid() || !lacks_trace(event)) continue;
    event.options.headers.emplace(parent_header, context.traceparent());
    if (!context.state.empty()) event.options.headers.emplace(state_header, context.state);
  }
  try {
    span->run(next);
  } catch (...) {
    // The caller gets the error, whose words may quote the event.
    span->end({{{"error.type", "failed"}}, ""});
    throw;
  }
  span->end({});
}

}  // namespace onceward::trace
