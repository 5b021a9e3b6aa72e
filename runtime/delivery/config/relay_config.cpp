#include "runtime/delivery/config/relay_config.hpp"

#include <algorithm>
#include <onceward/validate.hpp>

#include "runtime/base/text/text.hpp"

namespace onceward::detail {

RelayConfig::RelayConfig(RelayOptions options, const Tuning& tuning, const SharedEnv& env)
    : options_{std::move(options)},
      tuning_{tuning},
      log_{options_.log_sink || !options_.logger ? options_.log_sink : log_to(options_.logger),
           env},
      defaults_{resolve(options_, {}, tuning_)} {
  validate(options_);
}

void RelayConfig::add(const std::string& name, const SubscriberOptions& options, Handler handler) {
  validate_subscriber(name);
  const auto known = std::ranges::find(subscribers_, name, &Subscriber::name);
  Subscriber subscriber = known == subscribers_.end() ? Subscriber{name} : *known;
  try {
    if (options != SubscriberOptions{}) {
      if (subscriber.options != SubscriberOptions{} && subscriber.options != options) {
        throw InvalidInput{"it was given other options before; give them once"};
      }
      subscriber.options = options;
    }
    subscriber.settings = resolve(options_, subscriber.options, tuning_);
    check_new_tags(subscriber, handler.tags);
    check_names(subscriber, subscribers_);
  } catch (const InvalidInput& error) {
    throw InvalidInput{"subscriber " + excerpt(name) + ": " + error.what()};
  }
  subscriber.handlers.push_back(std::move(handler));
  if (known == subscribers_.end()) {
    subscribers_.push_back(std::move(subscriber));
  } else {
    *known = std::move(subscriber);
  }
}

}  // namespace onceward::detail
