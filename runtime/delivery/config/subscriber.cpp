#include "runtime/delivery/config/subscriber.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <onceward/validate.hpp>

#include "runtime/base/text/text.hpp"
#include "runtime/event/names.hpp"

namespace onceward::detail {
namespace {

Duration timeout_of(const Subscriber& subscriber, const RelayOptions& relay) {
  return subscriber.options.timeout.value_or(relay.timeout);
}

bool has_fitted_timeout(const Subscriber& subscriber) {
  return subscriber.mourns && !subscriber.options.timeout;
}

/// The subscriber whose transactions may hold up renewals longest, if any may.
const Subscriber* longest_locker(std::span<const Subscriber> all, const RelayOptions& relay,
                                 const Tuning& tuning) {
  const Subscriber* longest = nullptr;
  for (const Subscriber& each : all) {
    if (!tuning.has_one_write_lock || !each.holds_transactions() || has_fitted_timeout(each))
      continue;
    if (longest == nullptr || timeout_of(each, relay) > timeout_of(*longest, relay))
      longest = &each;
  }
  return longest;
}

[[noreturn]] void refuse_lease(Duration lease, const Subscriber& locker, Duration lock_time) {
  throw InvalidInput{
      fmt::format("lease is {0}, but to renew it takes SQLite's write lock, which a handler of {1} "
                  "may hold for "
                  "{2}; make the lease at least {3}, or give {1} a timeout of at most {4}",
                  format_duration(lease), excerpt(locker.name), format_duration(lock_time),
                  format_duration(2 * lock_time), format_duration(lease / 2))};
}

}  // namespace

std::vector<std::string> Subscriber::tags() const {
  std::vector<std::string> all;
  for (const Handler& handler : handlers) {
    all.insert(all.end(), handler.tags.begin(), handler.tags.end());
  }
  return all;
}

bool Subscriber::has(HandlerKind kind) const {
  return std::ranges::count(handlers, kind, &Handler::kind) > 0;
}

bool Subscriber::is_delegated() const {
  return std::ranges::any_of(handlers,
                             [](const Handler& each) { return each.delegate != nullptr; });
}

const Handler* Subscriber::handler_for(std::string_view tag) const {
  for (const Handler& handler : handlers) {
    for (const std::string& pattern : handler.tags) {
      if (matches(pattern, tag)) return &handler;
    }
  }
  return nullptr;
}

void check_new_tags(const Subscriber& subscriber, const std::vector<std::string>& tags) {
  if (tags.empty()) throw InvalidInput{"it has no tags; give it at least one, or \"*\""};
  for (const std::string& tag : tags) {
    validate_tag_pattern(tag);
    for (const std::string& taken : subscriber.tags()) {
      if (!overlap(tag, taken)) continue;
      throw InvalidInput{fmt::format(
          "it has a handler for {} already, which overlaps {}; give this one another name",
          excerpt(taken), excerpt(tag))};
    }
  }
}

void resolve_all(std::span<Subscriber> all, const RelayOptions& relay, const Tuning& tuning) {
  const Subscriber* const locker = longest_locker(all, relay, tuning);
  const Duration lock_time = locker != nullptr ? timeout_of(*locker, relay) : Duration{};
  // The relay's timeout and lease may be meant for long calls, which `on_dead` does not make.
  RelayOptions for_on_dead = relay;
  for_on_dead.timeout = std::min(relay.timeout, RelayOptions{}.timeout);
  for_on_dead.lease.reset();
  for (Subscriber& each : all) {
    if (each.mourns) continue;
    check_subscriber(each.name, [&] {
      const Handlers handlers =
          each.holds_transactions() ? Handlers::hold_transactions : Handlers::only_call;
      each.settings = resolve(relay, each.options, tuning, handlers, lock_time);
      for (Handler& handler : each.handlers) {
        if (handler.is_sql) handler.batch = each.settings.shared_commit && tuning.batches_sql;
      }
      if (!each.settings.renews() || !tuning.has_one_write_lock) return;
      const Duration lease = each.settings.lease;
      if (locker != nullptr && lease < 2 * lock_time) refuse_lease(lease, *locker, lock_time);
      for_on_dead.timeout = std::min(for_on_dead.timeout, lease / 2);
    });
  }
  for (Subscriber& each : all) {
    if (!each.mourns) continue;
    check_subscriber(each.name,
                     [&] { each.settings = resolve(for_on_dead, each.options, tuning); });
  }
}

void check_subscriber(std::string_view name, const std::function<void()>& check) {
  try {
    check();
  } catch (const InvalidInput& error) {
    throw InvalidInput{"subscriber " + excerpt(name) + ": " + error.what()};
  }
}

void check_names(const Subscriber& subscriber, std::span<const Subscriber> all) {
  const std::optional<std::string>& former = subscriber.options.formerly;
  if (former) validate_subscriber(*former);
  if (former == subscriber.name) {
    throw InvalidInput{"formerly is its own name; give the earlier one"};
  }
  for (const Subscriber& other : all) {
    if (other.name == subscriber.name) continue;
    if (other.options.formerly == subscriber.name ||
        (former && (former == other.name || former == other.options.formerly))) {
      throw InvalidInput{
          fmt::format("through formerly it would be the same subscriber as {}; keep one of them",
                      excerpt(other.name))};
    }
  }
}

}  // namespace onceward::detail
