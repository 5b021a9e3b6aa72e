#include <algorithm>
#include <fstream>
#include <future>
#include <onceward/redact.hpp>
#include <onceward/webhook.hpp>

#include "connectors/http/text.hpp"
#include "connectors/webhook/request.hpp"
#include "connectors/webhook/secrets.hpp"
#include "connectors/webhook/transport/loop.hpp"
#include "stores/curl/url.hpp"

namespace onceward::webhook {
namespace {

/// So that an endpoint's mistake cannot put an event off for good.
constexpr Duration longest_retry_after = std::chrono::days{1};

// Otherwise an endpoint that always says 1 would use up a day's attempts in 22 seconds.
Duration least_retry_after(int attempt) {
  return std::chrono::seconds{1 << std::clamp(attempt - 1, 0, 30)};
}

/// Says what a request's result means for its attempt.
class Judge {
 public:
  explicit Judge(const Options& options)
      : secrets_{options}, max_retry_delay_{options.max_retry_delay} {}

  /// Null if the attempt has succeeded.
  [[nodiscard]] std::exception_ptr failure_of(const Result& result, int attempt) const {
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
    const Duration least = std::min(least_retry_after(attempt), max_retry_delay_);
    return std::make_exception_ptr(
        RetryAfter{std::min(std::max(*answer.retry_after, least), longest_retry_after), reason});
  }

 private:
  Secrets secrets_;
  Duration max_retry_delay_;
};

}  // namespace

class Sender::State {
 public:
  explicit State(const Options& options)
      : writer_{options},
        judge_{std::make_shared<const Judge>(options)},
        destination_{std::make_shared<Destination>(options.url, options.ca_file)} {}

  /// Unless it throws, it calls `then` once, on the loop's thread, with the failure or with null.
  template <class Then>
  void post(const Delivery& delivery, Then then) const {
    const auto now = std::chrono::floor<Duration>(std::chrono::system_clock::now());
    Request request = writer_.write(delivery, now);
    loop_->submit(
        {.destination = destination_,
         .headers = curl::list_of(request.headers),
         .body = std::move(request.body),
         .stop = delivery.stop_token(),
         .deadline = delivery.deadline(),
         .then = [judge = judge_, attempt = delivery.event().attempt, then = std::move(then)](
                     const Result& result) { then(judge->failure_of(result, attempt)); }});
  }

 private:
  RequestWriter writer_;
  std::shared_ptr<const Judge> judge_;
  std::shared_ptr<Destination> destination_;
  std::shared_ptr<Loop> loop_ = Loop::shared();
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

void Sender::send(const Delivery& delivery) const {
  auto ended = std::make_shared<std::promise<std::exception_ptr>>();
  std::future<std::exception_ptr> ending = ended->get_future();
  state_->post(delivery, [ended = std::move(ended)](const std::exception_ptr& failure) {
    ended->set_value(failure);
  });
  if (const std::exception_ptr failure = ending.get()) std::rethrow_exception(failure);
}

void Sender::start(AnyPending pending) const {
  const auto kept = std::make_shared<const AnyPending>(std::move(pending));
  try {
    state_->post(*kept, [kept](const std::exception_ptr& failure) {
      failure ? kept->fail(failure) : kept->done();
    });
  } catch (...) {
    kept->fail(std::current_exception());
  }
}

}  // namespace onceward::webhook
