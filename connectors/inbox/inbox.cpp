#include <map>
#include <onceward/inbox.hpp>
#include <onceward/wording.hpp>

#include "connectors/http/late_store.hpp"
#include "connectors/http/server/dispatcher.hpp"
#include "connectors/http/text.hpp"
#include "connectors/inbox/answer_log.hpp"
#include "connectors/inbox/committer.hpp"
#include "connectors/inbox/events/events.hpp"
#include "connectors/inbox/hooks/hook.hpp"
#include "connectors/inbox/hooks/verifier.hpp"
#include "connectors/inbox/reading.hpp"

namespace onceward::inbox {
namespace {

constexpr std::string_view events_path = "/events";
constexpr std::string_view hooks_path = "/hooks/";
constexpr const char* allowed_methods = "OPTIONS, POST";
/// To check and hash a longer body would keep the server's thread from its other requests.
constexpr std::size_t short_body_bytes = std::size_t{128} * 1024;

std::string path_of(std::string_view source) {
  return std::string{hooks_path} + std::string{source};
}

/// Empty unless it is a hook's path. What follows the name is left out, as it may be a secret.
std::string_view source_in(std::string_view path) {
  if (!path.starts_with(hooks_path)) return {};
  path.remove_prefix(hooks_path.size());
  return path.substr(0, path.find('/'));
}

// The handshake of CloudEvents only says that events are welcome here. Each still needs the secret.
http::Response consent() {
  return {.headers = {{"Allow", allowed_methods},
                      {"WebHook-Allowed-Origin", "*"},
                      {"WebHook-Allowed-Rate", "*"}}};
}

class Routes {
 public:
  Routes(std::function<AnyStore()> store, const Options& options, const Log& log)
      : answers_{std::make_shared<AnswerLog>(log, options.observer)},
        committer_{http::failing_as_outage(std::move(store)), log} {
    if (options.token) tokens_.add(*options.token);
    for (const Source& source : options.sources) {
      located("source " + in_quotes(source.name) + ": ", [&] { add(source); });
    }
  }

  [[nodiscard]] std::vector<std::string> form_paths() const {
    std::vector<std::string> paths;
    for (const auto& [path, hook] : hooks_) {
      if (hook.source.type == Source::Type::github) paths.push_back(path);
    }
    return paths;
  }

  /// Answers the requests that need no body to be answered.
  [[nodiscard]] std::optional<http::Response> screen(const http::Request& request) const {
    std::optional<http::Response> answer = check_head(request);
    if (answer) note(request, *answer);
    return answer;
  }

  /// For an answer that `handle` does not give.
  void note(const http::Request& request, const http::Response& answer) const {
    if (request.method != "POST") return;
    const std::string_view source = source_in(request.path);
    if (has_route(request.path)) return answers_->note(source, answer);
    if (!source.empty()) answers_->note_unknown(source);
  }

  void handle(const http::Request& request, const http::Reply& to_sender) {
    const http::Reply reply = noting(request, to_sender);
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

  [[nodiscard]] bool has_route(const std::string& path) const {
    return path == events_path || hooks_.contains(path);
  }

  [[nodiscard]] std::optional<http::Response> check_head(const http::Request& request) const {
    if (!has_route(request.path)) {
      return http::problem(404, "the routes are /events, and /hooks/NAME for each source");
    }
    const bool is_hook = request.path != events_path;
    if (request.method == "OPTIONS")
      return is_hook || !tokens_.empty() ? consent() : tokens_.screen(request);
    if (request.method != "POST") return http::method_not_allowed(allowed_methods);
    auto refusal =
        is_hook ? hooks_.at(request.path).verifier.screen(request) : tokens_.screen(request);
    if (!refusal &&
        http::lower_case(request.header("content-encoding").value_or("identity")) != "identity") {
      return http::problem(415, "a Content-Encoding is not understood; send the body as it is");
    }
    return refusal;
  }

  [[nodiscard]] http::Reply noting(const http::Request& request, const http::Reply& reply) const {
    return [answers = answers_, source = std::string{source_in(request.path)},
            has_secret_url = token_in_query(request).has_value(), reply](http::Response answer) {
      answers->note(source, answer);
      if (has_secret_url) answer.headers.push_back({"Cache-Control", "private"});
      reply(std::move(answer));
    };
  }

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
  std::shared_ptr<AnswerLog> answers_;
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
  const auto routes = std::make_shared<Routes>(std::move(store), options, Log{options.log_sink});
  const auto reader = std::make_shared<const http::Dispatcher>(
      http::Service{.handle = std::bind_front(&Routes::handle, routes), .threads = 1});
  const auto handle = [routes, reader](http::Request request, const http::Reply& reply) {
    if (request.body.size() <= short_body_bytes) return routes->handle(request, reply);
    reader->handle(std::move(request), reply);
  };
  service_ = http::self_screening({.screen = std::bind_front(&Routes::screen, routes),
                                   .handle = handle,
                                   .limits = default_limits(),
                                   .form_paths = routes->form_paths(),
                                   .on_refusal = std::bind_front(&Routes::note, routes)});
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
