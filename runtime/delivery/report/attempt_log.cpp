#include "runtime/delivery/report/attempt_log.hpp"

#include <algorithm>
#include <array>
#include <deque>
#include <onceward/json.hpp>
#include <onceward/redact.hpp>

#include "runtime/base/text/text.hpp"
#include "runtime/event/event_format.hpp"

namespace onceward::detail {
namespace {

constexpr auto npos = std::string_view::npos;

bool is_hex(std::string_view text) { return text.find_first_not_of("0123456789abcdef") == npos; }

bool is_id(std::string_view text) { return is_hex(text) && text.find_first_not_of('0') != npos; }

// From the column, because the headers of a row that met no handler have not been read.
std::string traceparent_of(const ClaimedRow& row) {
  if (row.headers_json.empty()) return {};
  try {
    for (const json::Member& member : json::members(row.headers_json)) {
      if (is_spelled(member.name, "traceparent")) return json::unquote(member.value);
    }
  } catch (const json::Malformed&) {
    // Ignored: such headers fail the attempt, so the line's error tells of them.
  }
  return {};
}

std::vector<LogField> fields_of(std::string_view subscriber, const ClaimedRow& row,
                                std::string_view error, std::optional<Duration> retry_in = {}) {
  std::vector<LogField> fields{{"event", LogField::Word{row.event.id.str()}},
                               {"tag", row.event.tag}};
  if (!subscriber.empty()) fields.emplace_back("subscriber", std::string{subscriber});
  fields.emplace_back("attempt", row.event.attempt);
  const std::string traceparent = traceparent_of(row);
  if (const auto trace = trace_id(traceparent)) {
    fields.emplace_back("trace_id", LogField::Word{std::string{*trace}});
  }
  if (retry_in) fields.emplace_back("retry_in", *retry_in);
  fields.emplace_back("error", redacted_error(error, row.event));
  return fields;
}

}  // namespace

void log_failure(const Log& log, const EndedAttempt& attempt) {
  const auto& [subscriber, row, outcome, settlement] = attempt;
  if (attempt.settles_as(Settlement::Action::dead)) {
    log.warning("dead letter", fields_of(subscriber, row, outcome.error));
  } else if (attempt.settles_as(Settlement::Action::retry)) {
    log.warning("attempt failed", fields_of(subscriber, row, outcome.error, settlement->delay));
  } else if (outcome.kind == Outcome::Kind::pauses) {
    log.warning("the subscriber is paused until `onceward resume`",
                fields_of(subscriber, row, outcome.error));
  }
}

void log_put_off(const Log& log, const EndedAttempt& attempt) {
  log.warning("events are put off, with no attempt used",
              {{"subscriber", std::string{attempt.subscriber}},
               {"error", redacted_error(attempt.outcome.error, attempt.row.event)}});
}

void log_failure_after_commit(const Log& log, std::string_view subscriber, const ClaimedRow& row,
                              std::string_view error) {
  log.warning("the handler failed after its commit, so the event is processed",
              fields_of(subscriber, row, error));
}

std::optional<std::string_view> trace_id(std::string_view traceparent) {
  constexpr std::size_t length = 55;
  if (traceparent.size() < length) return std::nullopt;
  const std::string_view version = traceparent.substr(0, 2);
  const std::string_view trace = traceparent.substr(3, 32);
  // A later version may add fields.
  const bool ends = traceparent.size() == length || (version != "00" && traceparent[length] == '-');
  const bool valid = ends && is_hex(version) && version != "ff" && traceparent[2] == '-' &&
                     is_id(trace) && traceparent[35] == '-' && is_id(traceparent.substr(36, 16)) &&
                     traceparent[52] == '-' && is_hex(traceparent.substr(53, 2));
  return valid ? std::optional{trace} : std::nullopt;
}

std::string redacted_error(std::string_view error, const Event& event) {
  return redacted_error(error, std::array{&event});
}

std::string redacted_error(std::string_view error, std::span<const Event* const> events) {
  std::vector<std::string_view> texts;
  std::deque<std::string> made;
  for (const Event* event : events) {
    texts.emplace_back(event->payload);
    texts.emplace_back(made.emplace_back(json::quote(event->key.value_or(""))));
    texts.emplace_back(made.emplace_back(json::quote(event->group.value_or(""))));
    texts.emplace_back(made.emplace_back(headers_column(event->headers).value_or("")));
  }
  return redacted(error, texts);
}

}  // namespace onceward::detail
