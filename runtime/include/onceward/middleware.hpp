#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <onceward/delivery.hpp>
#include <optional>
#include <span>
#include <string_view>

namespace onceward {

namespace detail {

class Flight;
struct AttemptState;

/// What one call of a handler, or of a commit's effect, is given.
struct Invocation {
  std::span<const Delivery> deliveries{};
  TransactionCore* transaction = nullptr;  ///< For `sets`, `adds` and a commit's effect.
  CallCommitter* committer = nullptr;      ///< For `calls`.
  std::shared_ptr<Flight> flight{};        ///< For `calls_async`.
  bool is_commit = false;
  const AttemptState* state = nullptr;  ///< For middleware.
};

using AttemptMiddleware = std::function<void(const Invocation&, const Next&)>;

}  // namespace detail

/// How one call of a handler has ended, with all that it had to commit.
struct AttemptEnd {
  enum class Outcome : std::uint8_t {
    succeeded,
    failed,
    failed_for_good,  ///< With a `PermanentError`.
    timed_out,
    snoozed,
    /// Its event is not to blame: the database was contended or down, the lease was lost, the
    /// subscriber asked for a pause, or the relay stopped.
    put_off,
  };

  Outcome outcome = Outcome::succeeded;
  /// As in the log, without the data that it quotes. It may be empty.
  std::string_view error{};
};

/// The part of an `Attempt` that is the same on every store.
class AnyAttempt {
 public:
  explicit AnyAttempt(const detail::Invocation& invocation) : invocation_{&invocation} {}

  /// One, or those of a batch, which agree in their group and in `RelayOptions::inherit_headers`.
  [[nodiscard]] std::span<const Delivery> deliveries() const { return invocation_->deliveries; }
  /// Of the first delivery.
  [[nodiscard]] const Event& event() const { return deliveries().front().event(); }
  [[nodiscard]] std::string_view subscriber() const { return deliveries().front().subscriber(); }

  /// Whether it is the effect that a call commits, and not the handler itself.
  [[nodiscard]] bool is_commit() const { return invocation_->is_commit; }

  /// Sets a header of each delivery's event, or with no `value` removes it. The handler, its
  /// commit, the events that they append and the observer see that. The stored event, its dead
  /// letter and its next attempt do not. Call it before `next`, on the middleware's thread.
  void set_header(std::string_view name, std::optional<std::string_view> value) const;

  /// Calls `ended` once, when the attempt has ended: after its commit, after its `Pending` has
  /// ended, or at its deadline. That may be on a thread that the whole relay shares, so `ended`
  /// must not block. What it throws is ignored. The last that was added is called first.
  void on_end(std::function<void(const AttemptEnd&)> ended) const;

 private:
  const detail::Invocation* invocation_;
};

/// What a relay's middleware wraps. It is valid until the middleware returns.
template <class Driver>
class Attempt : public AnyAttempt {
 public:
  explicit Attempt(const detail::Invocation& invocation) : AnyAttempt{invocation} {
    if (invocation.transaction != nullptr) tx_.emplace(*invocation.transaction);
  }

  /// Null around a `calls` or `calls_async` handler.
  [[nodiscard]] Transaction<Driver>* transaction() const { return tx_ ? &*tx_ : nullptr; }

 private:
  mutable std::optional<Transaction<Driver>> tx_;
};

}  // namespace onceward
