#include <spdlog/fmt/fmt.h>

#include <array>
#include <nlohmann/json.hpp>
#include <onceward/attach.hpp>

#include "connectors/attach/delegate.hpp"
#include "runtime/base/text/text.hpp"
#include "runtime/delivery/config/relay_config.hpp"
#include "runtime/transaction/store_core.hpp"

namespace onceward::attach {
namespace {

using Json = nlohmann::ordered_json;

void say(Link& link, const Json& message) {
  link.write(message.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n');
}

}  // namespace

Client::Client(Streams streams) : link_{std::make_shared<Link>(std::move(streams))} {}

std::optional<Hello> Client::await_hello() const {
  std::optional<Message> first = link_->read();
  if (!first) return std::nullopt;
  return std::get<Hello>(std::move(*first));
}

void Client::listen(const std::function<void()>& stop) const {
  while (const std::optional<Message> message = link_->read()) {
    std::get<Request>(*message) == Request::stop ? stop() : link_->nudge();
  }
}

void Client::subscribe(AnyRelay& relay, const Hello& hello,
                       const std::vector<SubscriberOptions>& options) const {
  using detail::HandlerKind;
  constexpr std::array kinds{HandlerKind::sets, HandlerKind::adds, HandlerKind::calls};
  const bool has_transactions =
      detail::Access::parts(relay).core->backend().delegation() != nullptr;
  for (std::size_t at = 0; at < hello.handlers.size(); ++at) {
    const Handler& given = hello.handlers[at];
    if (given.kind != Kind::calls && !has_transactions) {
      throw InvalidInput{fmt::format(
          "subscriber {}: D1 holds no transaction open, so another program can only have `calls` "
          "handlers there",
          detail::excerpt(given.subscriber))};
    }
    detail::Access::adder(relay, given.subscriber, options.at(at))(
        {.tags = given.tags,
         .kind = kinds.at(static_cast<std::size_t>(given.kind)),
         .batch = given.batch,
         .on_dead = given.on_dead ? std::optional{options[at]} : std::nullopt,
         .delegate = make_delegate(link_, hello, at)});
  }
}

void Client::say_ready(const AnyRelay& relay, std::string_view database) const {
  const detail::RelayParts parts = detail::Access::parts(relay);
  const detail::DelegationBackend* const store = parts.core->backend().delegation();
  const std::string schema = store != nullptr ? store->schema() : "";
  say(*link_, {{"type", "ready"},
               {"database", database},
               {"schema", schema.empty() ? Json() : Json(schema)},
               {"connections", store != nullptr ? store->connections() : 0},
               {"shutdown_grace_ms", parts.config->options().shutdown_grace.count()}});
  link_->serve([weak = std::weak_ptr{parts.core}] {
    if (const auto core = weak.lock()) core->nudge(detail::any_news);
  });
}

void Client::say_stopped(const Stopped& stopped) const {
  say(*link_, {{"type", "stopped"}, {"abandoned", stopped.abandoned}});
}

void Client::say_drained(const Drained& drained) const {
  say(*link_, {{"type", "drained"},
               {"processed", drained.processed},
               {"retried", drained.retried},
               {"failed", drained.failed},
               {"snoozed", drained.snoozed}});
}

void Client::say_error(std::string_view error) const {
  say(*link_, {{"type", "error"}, {"error", error}});
}

}  // namespace onceward::attach
