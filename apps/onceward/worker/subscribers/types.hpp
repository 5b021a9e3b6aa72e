#pragma once

#include <functional>
#include <onceward/any.hpp>
#include <onceward/broker.hpp>
#include <onceward/validate.hpp>
#include <span>
#include <string_view>
#include <vector>

#include "apps/onceward/worker/shutdown.hpp"

/// The values of a subscriber's `type` in the worker's file. Each has a source file of its name in
/// this folder, and a line in types.cpp, but for the brokers.
namespace onceward::cli {

class Section;

/// Has the admin listener show a publisher or a source.
using WatchBroker = std::function<void(broker::Probe)>;

/// What a handler may need to know of its worker and its subscriber.
struct Surroundings {
  any::Kind database;
  Shutdown shutdown;
  Duration timeout;
  Duration max_retry_delay;
  std::string subscriber;
  LogSink log;
  WatchBroker watch;
};

/// Gives a subscription its handler.
using Attach = std::function<void(Subscription<any::Driver, Event>)>;

/// Only `work` calls it, before it opens anything. It may read secrets, and throw `InvalidInput`.
using MakeHandler = std::function<Attach(const Surroundings&)>;

struct SubscriberType {
  std::string_view name;
  /// Its keys, beside those that every subscriber has.
  std::vector<std::string_view> keys;
  /// Reads those keys. Throws `InvalidInput`.
  MakeHandler (*read)(const Section&);
  Handlers handlers = Handlers::only_call;
  /// Unless the subscriber sets it.
  std::optional<int> concurrency{};
  /// These two, unless the subscriber or `[relay]` sets them.
  std::optional<int> max_attempts{};
  std::optional<Duration> timeout{};
  /// Those of its keys that say where the events go. Each holds text, or a list of it.
  std::vector<std::string_view> destination{};
};

std::span<const SubscriberType> subscriber_types();

SubscriberType stdout_type();
SubscriberType sql_type();
SubscriberType webhook_type();

}  // namespace onceward::cli
