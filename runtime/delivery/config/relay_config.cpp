#include "runtime/delivery/config/relay_config.hpp"

#include <algorithm>
#include <onceward/validate.hpp>

#include "runtime/event/names.hpp"

namespace onceward::detail {
namespace {

Subscriber& add_to(std::vector<Subscriber>& all, const std::string& name,
                   const SubscriberOptions& options, Handler handler) {
  validate_subscriber(name);
  const auto known = std::ranges::find(all, name, &Subscriber::name);
  Subscriber& subscriber = known == all.end() ? all.emplace_back(name) : *known;
  check_subscriber(name, [&] {
    if (options != SubscriberOptions{}) {
      if (subscriber.options != SubscriberOptions{} && subscriber.options != options) {
        throw InvalidInput{"it was given other options before; give them once"};
      }
      subscriber.options = options;
    }
    check_new_tags(subscriber, handler.tags);
    check_names(subscriber, all);
  });
  subscriber.handlers.push_back(std::move(handler));
  return subscriber;
}

}  // namespace

RelayConfig::RelayConfig(RelayOptions options, const Tuning& tuning, const SharedEnv& env)
    : options_{std::move(options)},
      tuning_{tuning},
      log_{options_.log_sink || !options_.logger ? options_.log_sink : log_to(options_.logger),
           env},
      defaults_{resolve(options_, {}, tuning_, Handlers::only_call)} {
  validate(options_);
}

void RelayConfig::add(const std::string& name, const SubscriberOptions& options, Handler handler) {
  std::vector<Subscriber> all = subscribers_;
  if (const std::optional<SubscriberOptions> own = handler.on_dead) {
    for (std::string& tag : handler.tags) tag.insert(0, on_dead_prefix);
    add_to(all, name + std::string{on_dead_suffix}, *own, std::move(handler)).mourns = name;
  } else {
    add_to(all, name, options, std::move(handler));
  }
  resolve_all(all, options_, tuning_);
  subscribers_ = std::move(all);
}

std::optional<std::string> RelayConfig::former_name(const Subscriber& subscriber) const {
  if (!subscriber.mourns) return subscriber.options.formerly;
  const auto& former =
      std::ranges::find(subscribers_, *subscriber.mourns, &Subscriber::name)->options.formerly;
  return former ? std::optional{*former + std::string{on_dead_suffix}} : std::nullopt;
}

}  // namespace onceward::detail
