#pragma once

#include <onceward/store.hpp>

#include "settings.hpp"

namespace onceward::cli {

/// Throws `InvalidInput` if the file's `[retention]` can be refused without opening the database.
void check_retention(const Settings& settings);

/// Stores what the file's `[retention]` sets, and leaves the rest. Throws `InvalidInput`.
void store_retention(AnyStore& store, const Config& config);

}  // namespace onceward::cli
