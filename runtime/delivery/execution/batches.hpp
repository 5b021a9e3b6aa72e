#pragma once

#include <span>
#include <string>
#include <vector>

#include "runtime/delivery/execution/job_feed.hpp"

namespace onceward::detail {

/// Divides jobs into few batches, so that what a handler appends for a batch can be treated alike.
/// The jobs of each agree in their group, in the `inherited` headers, and in `had_before`. A key's
/// order is kept. `jobs` is not empty.
std::vector<Jobs> batches_of(const Jobs& jobs, std::span<const std::string> inherited);

std::vector<Jobs> singly(const Jobs& jobs);

}  // namespace onceward::detail
