#include "connectors/webhook/judge.hpp"

#include <algorithm>
#include <onceward/redact.hpp>

#include "connectors/http/text.hpp"

namespace onceward::webhook {
namespace {

/// So that an endpoint's mistake cannot put an event off for good.
constexpr Duration longest_retry_after = std::chrono::days{1};

// Otherwise an endpoint that always says 1 would use up a day's attempts in 22 seconds.
Duration least_retry_after(int attempt) {
  return std::chrono::seconds{1 << std::clamp(attempt - 1, 0, 30)};
}

}  // namespace

std::exception_ptr Judge::failure_of(const Result& result, int attempt) const {
  if (const auto* failure = std::get_if<std::exception_ptr>(&result)) return *failure;
  const auto& answer = std::get<Answer>(result);
  if (answer.status / 100 == 2) return nullptr;
  std::string reason = std::string{endpoint_answered} + std::to_string(answer.status);
  if (answer.status / 100 == 3) reason += ", and redirects are not followed";
  if (const std::string_view start = http::trimmed(answer.start); !start.empty()) {
    reason += ": " + secrets_.hidden_in(std::string{start});
  }
  // Standard Webhooks gives this answer to a receiver that wants no more.
  if (answer.status == 410) return std::make_exception_ptr(PauseSubscriber{reason});
  if (!answer.retry_after) return std::make_exception_ptr(Error{reason});
  const Duration asked = std::min(*answer.retry_after, longest_retry_after);
  const Duration least =
      std::min({least_retry_after(attempt), max_retry_delay_, longest_retry_after});
  const Hold hold = answer.status == 429 || answer.status == 503 ? Hold::subscriber : Hold::event;
  // The others wait only as long as was asked, or one event that keeps failing would hold them all
  // for hours.
  return std::make_exception_ptr(RetryAfter{std::max(asked, least), reason, hold, asked});
}

}  // namespace onceward::webhook
