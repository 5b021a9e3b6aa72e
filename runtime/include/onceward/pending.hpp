#pragma once

#include <exception>
#include <memory>
#include <onceward/delivery.hpp>
#include <type_traits>
#include <utility>

namespace onceward {

namespace detail {
class Flight;
}

/// The part of a `Pending` that is the same on every store.
///
/// Any thread may end it, and that never blocks. The first ending counts, and only if it comes
/// before the stop token fires. To destroy it without ending it fails the attempt.
/// One that was moved from still has the calls of `Delivery`, but to end it throws `InvalidInput`.
class AnyPending : public Delivery {
 public:
  /// `kept` lives for as long as this does.
  AnyPending(const Delivery& delivery, std::shared_ptr<detail::Flight> flight,
             std::shared_ptr<const void> kept = nullptr);
  AnyPending(AnyPending&& other) noexcept;
  AnyPending& operator=(AnyPending&& other) noexcept;
  AnyPending(const AnyPending&) = delete;  // Move it into the callback that will end it.
  AnyPending& operator=(const AnyPending&) = delete;
  ~AnyPending();

  /// The call has succeeded.
  void done() const;

  /// The attempt ends as if the handler had thrown `error`.
  void fail(const std::exception_ptr& error) const;

  template <std::derived_from<std::exception> Thrown>
  void fail(Thrown error) const {
    static_assert(!std::is_same_v<Thrown, std::exception>,
                  "in a catch block, write pending.fail(std::current_exception())");
    fail(std::make_exception_ptr(std::move(error)));
  }

 protected:
  void end_with(detail::Work effect) const;

 private:
  [[nodiscard]] detail::Flight& flight() const;

  std::shared_ptr<detail::Flight> flight_;
  std::shared_ptr<const void> kept_;
};

/// The delivery that a `calls_async` handler gets, and ends when its call has. It owns its event.
template <class Driver>
class Pending : public AnyPending {
 public:
  using AnyPending::AnyPending;

  /// The call has succeeded, and `effect(tx)` records its result. The relay runs that later, on a
  /// thread of its own, as it would an `adds` handler. So `effect` must own what it captures.
  template <class Effect>
  void commit(Effect effect) const {
    end_with([owned = std::make_shared<Effect>(std::move(effect))](
                 detail::TransactionCore& transaction) {
      Transaction<Driver> tx{transaction};
      detail::call_for_effect(*owned, tx);
    });
  }
};

}  // namespace onceward
