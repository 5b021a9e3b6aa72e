#pragma once

#include <onceward/log.hpp>
#include <onceward/relay.hpp>
#include <onceward/store.hpp>

#include "apps/onceward/config/settings.hpp"

namespace onceward::cli {

/// Throws `InvalidInput` if the file's `[retention]` can be refused without opening the database.
void check_retention(const Settings& settings);

/// Throws `InvalidInput` if it does not fit with the part that the store has. It writes nothing.
void check_retention(const AnyStore& store, const Config& config);

/// Stores what the file's `[retention]` sets, and leaves the rest. Throws `InvalidInput`.
void store_retention(AnyStore& store, const Config& config, const Log& log);

/// Starts the relay, and then stores that. A relay that refuses to start has so changed nothing,
/// and none goes on to clean by the old retention.
void start_with_retention(AnyRelay& relay, AnyStore& store, const Config& config, const Log& log);

}  // namespace onceward::cli
