#pragma once

#include <functional>
#include <memory>
#include <onceward/delivery.hpp>
#include <optional>
#include <span>

namespace onceward {

namespace detail {

class Flight;

/// What one call of a handler, or of a commit's effect, is given.
struct Invocation {
  std::span<const Delivery> deliveries{};
  TransactionCore* transaction = nullptr;  ///< For `sets`, `adds` and a commit's effect.
  CallCommitter* committer = nullptr;      ///< For `calls`.
  std::shared_ptr<Flight> flight{};        ///< For `calls_async`.
  bool is_commit = false;
};

using AttemptMiddleware = std::function<void(const Invocation&, const Next&)>;

}  // namespace detail

/// What a relay's middleware wraps. It is valid until the middleware returns.
template <class Driver>
class Attempt {
 public:
  explicit Attempt(const detail::Invocation& invocation) : invocation_{&invocation} {
    if (invocation.transaction != nullptr) tx_.emplace(*invocation.transaction);
  }

  /// One, or those of a batch, which agree in their group and in `RelayOptions::inherit_headers`.
  [[nodiscard]] std::span<const Delivery> deliveries() const { return invocation_->deliveries; }
  /// Of the first delivery.
  [[nodiscard]] const Event& event() const { return deliveries().front().event(); }
  [[nodiscard]] std::string_view subscriber() const { return deliveries().front().subscriber(); }

  /// Null around a `calls` or `calls_async` handler.
  [[nodiscard]] Transaction<Driver>* transaction() const { return tx_ ? &*tx_ : nullptr; }

  /// Whether it is the effect that such a handler commits, and not the handler itself.
  [[nodiscard]] bool is_commit() const { return invocation_->is_commit; }

 private:
  const detail::Invocation* invocation_;
  mutable std::optional<Transaction<Driver>> tx_;
};

}  // namespace onceward
