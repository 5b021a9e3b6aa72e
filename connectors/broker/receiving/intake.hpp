#pragma once

#include <onceward/store.hpp>
#include <span>
#include <string_view>

#include "connectors/broker/monitor.hpp"
#include "connectors/broker/receiving/message.hpp"

namespace onceward::broker {

/// Stores the messages in order, but for the repeats, and tells `monitor`. If it throws, some of
/// the first may have been stored, and it is safe to call it again.
void take_in(const AnyStore& store, std::string_view source, std::span<const Message> messages,
             Monitor& monitor);

}  // namespace onceward::broker
