#pragma once

#include <onceward/log.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "runtime/delivery/report/observation.hpp"

/// What the log says about an attempt.
namespace onceward::detail {

/// Logs a dead letter or a failed attempt, and nothing for any other.
void log_failure(const Log& log, const EndedAttempt& attempt);
void log_put_off(const Log& log, const EndedAttempt& attempt);
/// The row is processed, so the log is the only place for `error`.
void log_failure_after_commit(const Log& log, std::string_view subscriber, const ClaimedRow& row,
                              std::string_view error);

/// The trace id in a W3C `traceparent` value, if that is well-formed.
std::optional<std::string_view> trace_id(std::string_view traceparent);

/// As `redacted`, without the values of the event's payload, ordering key, group and headers.
std::string redacted_error(std::string_view error, const Event& event);
std::string redacted_error(std::string_view error, std::span<const Event* const> events);

}  // namespace onceward::detail
