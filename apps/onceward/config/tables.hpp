#pragma once

#include <vector>

#include "apps/onceward/config/config.hpp"
#include "apps/onceward/config/section.hpp"

/// The readers of the worker's file's larger tables. Each throws `InvalidInput`, naming the line.
namespace onceward::cli {

// config.cpp
/// Reads all of the file's `top` but the subscribers, the sources and `[relay]`, which is given.
Config read_tables(const Section& top, const RelayOptions& relay);

// delivery.cpp
/// The section may also have the `further` keys, which are left to the caller.
RelayOptions read_relay(const Section& section, const Keys& further = {});
/// What a subscriber of any type may set. The section may also have the `further` keys.
SubscriberOptions read_options(const Section& section, const std::string& subscriber,
                               const Keys& further);
/// Reads each `[[subscriber]]` of the file's `top`.
std::vector<SubscriberConfig> read_subscribers(const Section& top, const RelayOptions& relay);

// sources.cpp
/// Reads each `[[source]]` of the file's `top`.
std::vector<PrepareSource> read_sources(const Section& top);

// listeners.cpp
AdminConfig read_admin(const Section& section);
InboxConfig read_inbox(const Section& section);

}  // namespace onceward::cli
