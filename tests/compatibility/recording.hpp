#pragma once

#include <onceward/time.hpp>

namespace onceward::test {

/// The time on the store's clock when a release's databases were filled.
inline constexpr Timestamp recorded_at{std::chrono::sys_days{std::chrono::year{2026} / 1 / 1}};

}  // namespace onceward::test
