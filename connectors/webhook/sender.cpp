#include <algorithm>
#include <fstream>
#include <onceward/redact.hpp>
#include <onceward/webhook.hpp>

#include "connectors/http/text.hpp"
#include "connectors/webhook/client.hpp"
#include "connectors/webhook/request.hpp"
#include "connectors/webhook/secrets.hpp"
#include "stores/curl/url.hpp"

namespace onceward::webhook {
namespace {

/// So that an endpoint's mistake cannot put an event off for good.
constexpr Duration longest_retry_after = std::chrono::days{1};

// Otherwise an endpoint that always says 1 would use up a day's attempts in 22 seconds.
Duration least_retry_after(int attempt) {
  return std::chrono::seconds{1 << std::clamp(attempt - 1, 0, 30)};
}

}  // namespace

class Sender::State {
 public:
  explicit State(const Options& options)
      : writer_{options},
        secrets_{options},
        max_retry_delay_{options.max_retry_delay},
        client_{options.url, options.ca_file} {}

  void send(const Delivery& delivery) {
    const auto now = std::chrono::floor<Duration>(std::chrono::system_clock::now());
    const Request request = writer_.write(delivery, now);
    const Answer answer = client_.post(request.headers, request.body, delivery.stop_token());
    if (answer.status / 100 != 2) fail(answer, delivery.event().attempt);
  }

 private:
  [[noreturn]] void fail(const Answer& answer, int attempt) const {
    std::string reason = std::string{endpoint_answered} + std::to_string(answer.status);
    if (answer.status / 100 == 3) reason += ", and redirects are not followed";
    if (const std::string_view start = http::trimmed(answer.start); !start.empty()) {
      reason += ": " + secrets_.hidden_in(std::string{start});
    }
    // Standard Webhooks gives this answer to a receiver that wants no more.
    if (answer.status == 410) throw PauseSubscriber{reason};
    if (answer.retry_after) {
      const Duration least = std::min(least_retry_after(attempt), max_retry_delay_);
      throw RetryAfter{std::min(std::max(*answer.retry_after, least), longest_retry_after), reason};
    }
    throw Error{reason};
  }

  RequestWriter writer_;
  Secrets secrets_;
  Duration max_retry_delay_;
  Client client_;
};

void validate(const Options& options) {
  if (const auto defect = curl::url_defect(options.url)) throw InvalidInput{"the URL " + *defect};
  const RequestWriter checks_secrets{options};
  if (options.source.empty()) throw InvalidInput{"the source is empty; give a URI, such as /shop"};
  if (options.ca_file && std::ifstream{*options.ca_file}.peek() == EOF) {
    throw InvalidInput{"cannot read \"" + options.ca_file->string() +
                       "\"; give the path of a PEM file of authorities"};
  }
}

Sender::Sender(const Options& options) {
  validate(options);
  state_ = std::make_shared<State>(options);
}

void Sender::send(const Delivery& delivery) const { state_->send(delivery); }

}  // namespace onceward::webhook
