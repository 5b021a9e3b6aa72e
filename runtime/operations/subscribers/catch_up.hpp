#pragma once

#include <span>
#include <stop_token>

#include "runtime/operations/subscribers/history.hpp"

namespace onceward::detail {

/// False if `first_missed` would find nothing for any of the changes. It takes one scan of the
/// history for them all.
bool may_have_missed(OperationsBackend& backend, std::span<const RegistryChange* const> changes);

/// A retained event that the change's new tags match, and that was routed without it.
std::optional<Replayable> first_missed(OperationsBackend& backend, const RegistryChange& change);

/// Gives the rows that have the former name the present one. False if `stop` ended it early.
bool finish_rename(OperationsBackend& backend, const Registry::Rename& rename,
                   const std::stop_token& stop);

/// Does what is left of the subscriber's rename or rebuild, and copies the history that it is still
/// to get. Any number of processes may do so at once, and one may go on where another was killed.
/// Gives what it copied, or nothing if `stop` ended it early. Throws `StoreError`.
std::optional<Replayed> catch_up(StoreCore& core, const std::string& subscriber,
                                 const std::stop_token& stop);

}  // namespace onceward::detail
