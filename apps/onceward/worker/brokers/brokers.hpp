#pragma once

#include <functional>
#include <onceward/broker.hpp>
#include <onceward/store.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "apps/onceward/worker/subscribers/types.hpp"

/// The brokers in the worker's file. Each has a source file of its name in this folder, which is
/// compiled only if its client library is there.
namespace onceward::cli {

using StartSource = std::function<broker::Source(const AnyStore&)>;

/// As `MakeHandler`, for a `[[source]]`.
using PrepareSource = std::function<StartSource(const LogSink&)>;

struct SourceTable {
  PrepareSource prepare;
  std::string server;  ///< As the file names it. It may hold a secret.
  /// What it reads there, in words. Two sources with the same would each get only a part of it.
  std::vector<std::string> reads;
};

/// A value of a source's `type`.
struct SourceType {
  std::string_view name;
  /// Its keys, beside `name` and `type`.
  std::vector<std::string_view> keys;
  /// Reads those keys. Throws `InvalidInput`.
  SourceTable (*read)(const Section&, const std::string& name);
};

struct Broker {
  SubscriberType subscriber;
  SourceType source;
};

/// Those that this program was built with.
std::span<const Broker> brokers();

/// Throws `InvalidInput` if `type` names a broker that this program was built without.
void check_built(const Placed<std::string>& type);

Broker nats_broker();
Broker kafka_broker();

/// `type` with what every broker's subscriber has: the keys of a CloudEvent, and the defaults.
SubscriberType as_publisher(SubscriberType type);

/// Gives a subscription `publisher` as its handler, and has the worker watch it.
Attach attach_publisher(const broker::Publisher& publisher, const Surroundings& around);

}  // namespace onceward::cli
