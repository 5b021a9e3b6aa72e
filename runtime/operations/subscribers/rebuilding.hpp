#pragma once

#include <onceward/rebuild.hpp>
#include <optional>

#include "runtime/transaction/store_core.hpp"

namespace onceward::detail {

/// Does what is left of the subscriber's rebuild, or calls one off that has reset nothing. Any
/// number of processes may do so at once, and one may go on where another was killed.
/// Gives nothing if `progress.stop` ended it early. Throws `StoreError`.
std::optional<Rebuilt> finish_rebuild(StoreCore& core, const std::string& subscriber,
                                      const Progress& progress);

}  // namespace onceward::detail
