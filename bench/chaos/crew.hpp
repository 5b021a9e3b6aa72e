#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <thread>
#include <vector>

#include "bench/process.hpp"
#include "bench/run.hpp"

namespace onceward::bench {

/// The processes of a run, and what is done to them. Each has a place.
class Crew {
 public:
  /// Producer `p` starts at the number `p`.
  Crew(const Run& run, int producer_count);

  [[nodiscard]] std::size_t producer(std::uint64_t any) const { return any % producers_; }
  [[nodiscard]] std::size_t worker(int slot) const { return producers_ + slot; }

  /// Kills the process and starts another in its place.
  void replace(std::size_t place);

  /// Stops the process for a while, unless another is stopped or it has ended.
  bool freeze(std::size_t place, Duration length);
  [[nodiscard]] bool frozen(std::size_t place) const { return frozen_ == place; }

  /// Throws if a process has failed by itself.
  void check();

  /// Whether the producers have committed all that they are allowed to.
  [[nodiscard]] bool has_produced() const;

  /// Gives the peak memory of the largest process.
  double stop();

 private:
  static constexpr std::size_t nobody = SIZE_MAX;

  void note_memory(Child& child);

  const Run& run_;
  int producers_;
  std::vector<std::optional<Child>> children_;
  double peak_mb_ = 0;
  std::atomic<std::size_t> frozen_ = nobody;
  std::jthread thaw_;
};

}  // namespace onceward::bench
