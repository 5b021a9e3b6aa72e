#include <map>
#include <onceward/inbox.hpp>
#include <onceward/wording.hpp>

#include "connectors/http/late_store.hpp"
#include "connectors/http/server/dispatcher.hpp"
#include "connectors/http/text.hpp"
#include "connectors/inbox/committer.hpp"
#include "connectors/inbox/events/events.hpp"
#include "connectors/inbox/hooks/hook.hpp"
#include "connectors/inbox/hooks/verifier.hpp"
#include "connectors/inbox/reading.hpp"

namespace onceward::inbox {
namespace {

constexpr std::string_view events_path = "/events";
/// To check and hash a longer body would keep the server's thread from its other requests.
constexpr std::size_t short_body_bytes = std::size_t{128} * 1024;

std::string path_of(std::string_view source) { return "/hooks/" + std::string{source}; }

class Routes {
 public:
  Routes(std::function<AnyStore()> store, const Options& options)
      : committer_{http::failing_as_outage(std::move(store)), Log{options.log_sink}} {
    if (options.token) tokens_.add(*options.token);
    for (const Source& source : options.sources) {
      located("source " + in_quotes(source.name) + ": ", [&] { add(source); });
    }
  }

  [[nodiscard]] std::optional<http::Response> screen(const http::Request& request) const {
    const auto hook = hooks_.find(request.path);
    if (request.path != events_path && hook == hooks_.end()) {
      return http::problem(404, "the routes are /events, and /hooks/NAME for each source");
    }
    if (request.method != "POST") return http::method_not_allowed("POST");
    auto refusal =
        hook == hooks_.end() ? tokens_.screen(request) : hook->second.verifier.screen(request);
    if (!refusal &&
        http::lower_case(request.header("content-encoding").value_or("identity")) != "identity") {
      return http::problem(415, "a Content-Encoding is not understood; send the body as it is");
    }
    return refusal;
  }

  void handle(const http::Request& request, const http::Reply& reply) {
    try {
      request.path == events_path ? take_events(request, reply) : take_hook(request, reply);
    } catch (const RequestRefused& refused) {
      reply(http::problem(refused.status(), refused.what()));
    } catch (const json::Malformed& fault) {
      reply(http::problem(400, std::string{"the body is not the JSON that is expected: "} +
                                   fault.what() + " (at byte " +
                                   std::to_string(fault.offset_bytes() + 1) + ")"));
    } catch (const InvalidInput& error) {
      reply(http::problem(400, error.what()));
    }
  }

 private:
  struct HookRoute {
    Source source;
    Verifier verifier;
  };

  void add(const Source& source) {
    validate(source);
    if (source.secrets.empty()) throw InvalidInput{"it has no secret; give it the sender's"};
    if (!hooks_.try_emplace(path_of(source.name), HookRoute{source, Verifier{source}}).second) {
      throw InvalidInput{"there are two of that name; give each its own"};
    }
  }

  void take_events(const http::Request& request, const http::Reply& reply) {
    auto [events, batch] = read_events(request);
    Submission submission{
        .events = std::move(events), .status = 201, .batch = batch, .reply = reply};
    if (const auto key = idempotency_key_of(request)) {
      submission.idempotency = {"inbox", *key, identity_of(request), /*exclusive=*/true};
    }
    committer_.submit(std::move(submission));
  }

  void take_hook(const http::Request& request, const http::Reply& reply) {
    const auto& [source, verifier] = hooks_.at(request.path);
    verifier.verify(request, std::chrono::floor<Duration>(std::chrono::system_clock::now()));
    std::optional<Received> hook = read_hook(source, request);
    if (!hook) return reply(http::json_response(R"({"id":null})"));
    Submission submission{.status = 200, .former_key = std::move(hook->former_key), .reply = reply};
    // The key is not exclusive, as a sender of webhooks may give up for good on a 409.
    if (const auto key = hook_key_of(request)) {
      submission.idempotency = {"inbox" + request.path, *key, identity_of(*hook)};
    }
    submission.events.push_back(std::move(hook->event));
    committer_.submit(std::move(submission));
  }

  Tokens tokens_;
  std::map<std::string, HookRoute> hooks_;  ///< By path.
  Committer committer_;
};

}  // namespace

http::Limits default_limits() {
  // There is room around the largest payload for the rest of its event.
  return {.body_bytes = limits::payload_bytes + 2 * limits::headers_bytes,
          .connections = 512,
          .in_flight_bytes = std::size_t{128} * 1024 * 1024};
}

Inbox::Inbox(const AnyStore& store, const Options& options)
    : Inbox{[store] { return store; }, options} {}

Inbox::Inbox(std::function<AnyStore()> store, const Options& options) {
  const auto routes = std::make_shared<Routes>(std::move(store), options);
  const auto reader = std::make_shared<const http::Dispatcher>(
      http::Service{.handle = std::bind_front(&Routes::handle, routes), .threads = 1});
  const auto handle = [routes, reader](http::Request request, const http::Reply& reply) {
    if (request.body.size() <= short_body_bytes) return routes->handle(request, reply);
    reader->handle(std::move(request), reply);
  };
  service_ = http::self_screening({.screen = std::bind_front(&Routes::screen, routes),
                                   .handle = handle,
                                   .limits = default_limits()});
}

http::Response Inbox::receive(std::string_view source, http::Request request) const {
  request.method = "POST";
  request.path = path_of(source);
  return answer(std::move(request));
}

http::Response Inbox::answer(http::Request request) const {
  return http::call(service_, std::move(request));
}

}  // namespace onceward::inbox
