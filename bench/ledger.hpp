#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace onceward::bench {

/// The same in every process of a machine.
using Clock = std::chrono::steady_clock;

/// What a run found wrong, a sentence each.
using Problems = std::vector<std::string>;

/// The workers of `chaos` are upgraded twice, one at a time as they are killed.
enum class Release : std::uint8_t { first, with_latecomer, with_new_name };

/// What the processes of a run tell each other.
struct Signals {
  std::atomic<int> ready;  ///< Workers that wait for `go`.
  std::atomic<bool> go;
  std::atomic<bool> stop;
  std::atomic<std::int64_t> handled;           ///< Deliveries whose handler returned.
  std::atomic<Clock::rep> handler_started_at;  ///< The latest, in `latency`.
  std::atomic<std::int64_t> worst_lag_ms;      ///< From append to handler, in `steady`.

  // These serve `chaos`.
  std::atomic<std::int64_t> allowance;  ///< Producers append the events numbered below this.
  std::atomic<int> busy_worker;         ///< The slot in which a handler started last.
  std::atomic<int> sets_worker;         ///< The same for the handler that has only its fence.
  std::atomic<Release> release;         ///< What the workers that start from now on run.
  std::atomic<Clock::rep> hangs_end_at;
  std::atomic<std::int64_t> hangs;
  std::atomic<std::int64_t> throws;
  std::atomic<std::int64_t> rollbacks;
};

/// Makes `value` at least `least`.
void raise_to(std::atomic<std::int64_t>& value, std::int64_t least);

/// What a page of the ledger must show.
struct Expectation {
  std::string subscriber;
  std::int64_t events = 0;
  /// Which of the events numbered below `events` it gets, if not all.
  std::function<bool(std::int64_t)> gets{};
  bool may_repeat = false;
};

/// Which events each subscriber got: a page for each, with one bit for an event. It lives in
/// shared memory and takes no lock, so processes may write it and be killed at any moment.
class Ledger {
 public:
  static constexpr std::size_t max_pages = 20;

  static std::shared_ptr<Ledger> create(std::size_t pages, std::int64_t events);

  /// Maps the ledger whose descriptor was inherited.
  explicit Ledger(int fd);
  Ledger(const Ledger&) = delete;
  Ledger& operator=(const Ledger&) = delete;
  ~Ledger();

  [[nodiscard]] int fd() const { return fd_; }
  [[nodiscard]] Signals& signals() const;

  /// Notes that event `n` arrived. The events of one `key`, which is below `organisations`, must
  /// first arrive in the order of their numbers.
  void note(std::size_t page, std::int64_t n, std::optional<std::int64_t> key = {});

  /// Adds to `problems` whatever was lost, doubled, out of order or never meant to run.
  void audit(std::size_t page, const Expectation& expected, Problems& problems) const;

 private:
  struct Header;
  [[nodiscard]] std::atomic<std::uint8_t>& byte_of(std::size_t page, std::int64_t n) const;

  int fd_;
  std::size_t bytes_ = 0;
  Header* header_ = nullptr;
};

}  // namespace onceward::bench
