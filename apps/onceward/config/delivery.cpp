// `[relay]` and `[[subscriber]]`, which share most of their keys.

#include <algorithm>
#include <array>
#include <map>
#include <onceward/validate.hpp>

#include "apps/onceward/config/tables.hpp"
#include "apps/onceward/worker/brokers/brokers.hpp"

namespace onceward::cli {
namespace {

constexpr auto flow_keys = std::to_array<std::string_view>(
    {"max_running", "rate", "group_max_running", "group_rate", "breaker_failures", "breaker_wait"});

void read_flow(const Section& section, SubscriberOptions& options) {
  options.max_running = section.handlers("max_running");
  options.rate = section.rate("rate");
  options.group_max_running = section.handlers("group_max_running");
  options.group_rate = section.rate("group_rate");
  options.breaker_failures = section.count("breaker_failures");
  options.breaker_wait = section.duration("breaker_wait");
}

void refuse_flow_keys(const Section& relay) {
  for (const std::string_view key : flow_keys) {
    if (!relay.has(key)) continue;
    throw InvalidInput{relay.place(key) + "[relay] takes no " + in_quotes(key) +
                       ", as each subscriber has its own; put it under each [[subscriber]] that is "
                       "to have it"};
  }
}

void refuse_single_groups(const Section& subscriber) {
  for (const std::string_view key : {"group", "groups"}) {
    if (!subscriber.has(key)) continue;
    throw InvalidInput{subscriber.place(key) + "a subscriber takes no " + in_quotes(key) +
                       R"(; "group_rate" and "group_max_running" limit each group, and )"
                       "`onceward limit NAME --group GROUP` gives one group limits of its own"};
  }
}

/// `keys`, and the settings that `[relay]` has and a subscriber may override.
Keys with_policy_keys(Keys keys) {
  keys.insert(keys.end(), {"timeout", "lease", "max_attempts", "retry_delay", "max_retry_delay",
                           "concurrency"});
  return keys;
}

SubscriberOptions read_policy(const Section& section) {
  return {.timeout = section.duration("timeout"),
          .lease = section.duration("lease"),
          .max_attempts = section.limit("max_attempts"),
          .retry_delay = section.duration("retry_delay"),
          .max_retry_delay = section.duration("max_retry_delay"),
          .concurrency = section.count("concurrency")};
}

std::optional<Start> read_start(const Section& section) {
  const auto start = section.text("start");
  if (!start) return std::nullopt;
  return choose<Start>(*start, Keys{"beginning", "now"}, "start");
}

/// Gives null if the section has no `type`.
const SubscriberType* read_type(const Section& section) {
  const auto given = section.text("type");
  if (!given) return nullptr;
  check_built(*given);
  Keys names;
  for (const SubscriberType& type : subscriber_types()) {
    if (type.name == given->value) return &type;
    names.push_back(type.name);
  }
  throw InvalidInput{given->place + "unknown subscriber type " + in_quotes(given->value) + "; " +
                     suggestion(given->value, names)};
}

/// The keys that only the file's subscribers have: those of that type, or without one, of any.
Keys subscriber_keys(const SubscriberType* type) {
  Keys keys{"name", "type", "tags"};
  for (const SubscriberType& each : subscriber_types()) {
    if (type != nullptr && type != &each) continue;
    keys.insert(keys.end(), each.keys.begin(), each.keys.end());
  }
  return keys;
}

std::optional<std::string> read_formerly(const Section& section, const std::string& name) {
  const auto formerly = section.text("formerly");
  if (!formerly) return std::nullopt;
  located(formerly->place + R"(in "formerly", )", [&] { validate_subscriber(formerly->value); });
  if (formerly->value != name) return formerly->value;
  throw InvalidInput{formerly->place + "subscriber " + in_quotes(name) +
                     R"( has its own name in "formerly"; give its earlier one, or leave that out)"};
}

std::string identity_of(const Section& section, const SubscriberType& type) {
  std::string identity{type.name};
  for (const std::string_view key : type.destination) {
    for (const Placed<std::string>& text : section.texts(key)) identity += '\n' + text.value;
  }
  return identity;
}

SubscriberConfig read_subscriber(const Section& untitled, const RelayOptions& relay,
                                 const std::optional<Section>& relay_table) {
  const auto name = untitled.text("name");
  const Section section = name ? untitled.titled("subscriber " + in_quotes(name->value)) : untitled;
  const SubscriberType* type = read_type(section);
  const SubscriberOptions options =
      read_options(section, name ? name->value : "", subscriber_keys(type));
  section.require("name", R"("print")");
  section.require("type", R"("stdout")");
  section.require("tags", R"(["*"])");

  SubscriberConfig subscriber{.name = name->value, .options = options};
  located(name->place, [&] { validate_subscriber(subscriber.name); });
  for (const Placed<std::string>& tag : section.texts("tags")) {
    located(tag.place, [&] { validate_tag_pattern(tag.value); });
    subscriber.tags.push_back(tag.value);
  }
  subscriber.make_handler = type->read(section);
  subscriber.options.identity = identity_of(section, *type);
  if (!subscriber.options.concurrency) subscriber.options.concurrency = type->concurrency;
  const auto is_unset = [&](std::string_view key) {
    return !section.has(key) && !(relay_table && relay_table->has(key));
  };
  if (is_unset("max_attempts")) subscriber.options.max_attempts = type->max_attempts;
  if (is_unset("timeout")) subscriber.options.timeout = type->timeout;
  section.check([&] { validate(relay, subscriber.options, type->handlers); });
  return subscriber;
}

/// `sections` are those of the subscribers, in order.
void check_former_names(const std::vector<SubscriberConfig>& subscribers,
                        const std::vector<Section>& sections) {
  std::map<std::string, std::string> heirs;
  for (std::size_t at = 0; at < subscribers.size(); ++at) {
    const std::optional<std::string>& formerly = subscribers[at].options.formerly;
    if (!formerly) continue;
    const std::string claim = sections[at].place("formerly") + "subscriber " +
                              in_quotes(subscribers[at].name) + " was formerly " +
                              in_quotes(*formerly);
    if (std::ranges::count(subscribers, *formerly, &SubscriberConfig::name) > 0) {
      throw InvalidInput{claim + R"(, which is still in the file; remove that one, or "formerly")"};
    }
    if (const auto [heir, first] = heirs.emplace(*formerly, subscribers[at].name); !first) {
      throw InvalidInput{claim + ", and so was " + in_quotes(heir->second) +
                         R"(; only one can be, so give the other "start")"};
    }
  }
}

}  // namespace

SubscriberOptions read_options(const Section& section, const std::string& subscriber,
                               const Keys& further) {
  refuse_single_groups(section);
  Keys keys = further;
  keys.insert(keys.end(), {"start", "formerly"});
  keys = with_policy_keys(std::move(keys));
  keys.insert(keys.end(), flow_keys.begin(), flow_keys.end());
  section.allow(keys);
  SubscriberOptions options = read_policy(section);
  read_flow(section, options);
  options.shared_commit = section.flag("shared_commit");
  options.start = read_start(section);
  options.formerly = read_formerly(section, subscriber);
  return options;
}

RelayOptions read_relay(const Section& section, const Keys& further) {
  refuse_flow_keys(section);
  Keys keys = with_policy_keys({"poll_interval", "shutdown_grace", "deliver_twice", "start"});
  keys.insert(keys.end(), further.begin(), further.end());
  section.allow(keys);
  const SubscriberOptions policy = read_policy(section);
  RelayOptions relay;
  relay.timeout = policy.timeout.value_or(relay.timeout);
  relay.lease = policy.lease;
  relay.max_attempts = policy.max_attempts.value_or(relay.max_attempts);
  relay.retry_delay = policy.retry_delay.value_or(relay.retry_delay);
  relay.max_retry_delay = policy.max_retry_delay.value_or(relay.max_retry_delay);
  relay.concurrency = policy.concurrency.value_or(relay.concurrency);
  relay.poll_interval = section.duration("poll_interval");
  relay.shutdown_grace = section.duration("shutdown_grace").value_or(relay.shutdown_grace);
  relay.deliver_twice = section.flag("deliver_twice").value_or(relay.deliver_twice);
  relay.start = read_start(section);
  if (relay.start == Start::beginning) {
    throw InvalidInput{section.place("start") +
                       R"([relay] takes only start = "now"; put start = "beginning" under each )"
                       "[[subscriber]] that is to get the older events"};
  }
  section.check([&] { validate(relay); });
  return relay;
}

std::vector<SubscriberConfig> read_subscribers(const Section& top, const RelayOptions& relay) {
  const std::optional<Section> relay_table = top.table("relay");
  std::vector<SubscriberConfig> subscribers;
  const std::vector<Section> sections = top.tables("subscriber");
  for (const Section& section : sections) {
    SubscriberConfig subscriber = read_subscriber(section, relay, relay_table);
    if (std::ranges::count(subscribers, subscriber.name, &SubscriberConfig::name) > 0) {
      throw InvalidInput{section.place("name") + "there is already a subscriber " +
                         in_quotes(subscriber.name) + "; give each its own name"};
    }
    subscribers.push_back(std::move(subscriber));
  }
  check_former_names(subscribers, sections);
  return subscribers;
}

}  // namespace onceward::cli
