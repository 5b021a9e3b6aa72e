#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "bench/run.hpp"

// How the processes of a run go on, and keep their records, though they are killed at any moment.

namespace onceward::bench {

/// Thrown to roll a transaction back.
struct RollBack {};

RelayOptions chaos_options(const Settings& settings);

/// Repeats `work` while cut connections or a frozen neighbour make it fail.
void persist(const std::function<void()>& work);

/// The life of a producer, up to the number `end`. `step` commits some work below the allowance,
/// and gives the next number.
void produce(const Run& run, int slot, std::int64_t end,
             const std::function<std::int64_t(std::int64_t next, std::int64_t allowance)>& step);

/// Runs `work`, which advances `next`, and gives that. The database keeps the number, and it
/// commits with the work. That settles what was done, even after a kill or a lost reply to COMMIT.
std::int64_t commit_from_next(
    const Run& run, int slot,
    const std::function<void(AnyTransaction&, Sql&, std::int64_t& next)>& work);

/// Passes on what `Statement::log_effects` has committed, in the order that it was written.
void read_effects(Sql& sql,
                  const std::function<void(std::size_t page, std::span<const std::int64_t>)>& each);

}  // namespace onceward::bench
