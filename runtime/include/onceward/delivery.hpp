#pragma once

#include <cstddef>
#include <onceward/transaction.hpp>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>

namespace onceward {

class Delivery;

namespace detail {

/// Commits the result of a `calls` handler.
class Recorder {
 public:
  Recorder() = default;
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  virtual ~Recorder() = default;

  virtual Verdict record(const Delivery& delivery, const Work& work) = 0;
};

}  // namespace detail

/// One attempt to hand one event to one subscriber. Valid until the handler returns.
class Delivery {
 public:
  Delivery(const Event& event, std::string_view subscriber, std::stop_token stop = {}) noexcept
      : event_{&event}, subscriber_{subscriber}, stop_{std::move(stop)} {}

  /// The id, headers, attempt and payload as it was written.
  [[nodiscard]] const Event& event() const noexcept { return *event_; }
  [[nodiscard]] std::string_view subscriber() const noexcept { return subscriber_; }

  /// A UUID that follows from the event's id and the subscriber's name, so that it is the same on
  /// every attempt. Pass it to whatever you call.
  [[nodiscard]] std::string idempotency_key() const;

  /// Fires at the deadline, and when a stopping relay's grace period ends.
  /// From then on the handler can commit nothing.
  [[nodiscard]] std::stop_token stop_token() const noexcept { return stop_; }

 private:
  const Event* event_;
  std::string_view subscriber_;
  std::stop_token stop_;
};

/// What became of the deliveries of one drain.
struct Drained {
  std::size_t processed = 0;
  std::size_t retried = 0;  ///< Failed, and due again later.
  std::size_t failed = 0;   ///< Became dead letters.
  std::size_t snoozed = 0;
};

/// The delivery that a `calls` handler gets.
template <class Driver>
class Call : public Delivery {
 public:
  Call(Delivery delivery, detail::Recorder& recorder) noexcept
      : Delivery{std::move(delivery)}, recorder_{&recorder} {}

  /// Records the call's result: commits a receipt, the writes of `effect(tx)` and the settle
  /// together. Gives `duplicate`, and skips `effect`, if the receipt exists. Throws if another
  /// worker has taken the event over. Call it last, on the handler's thread.
  template <class Effect>
  Verdict commit(Effect effect) {
    return recorder_->record(*this, [&](detail::Unit& unit) {
      Transaction<Driver> tx{unit};
      detail::call_for_effect(effect, tx);
    });
  }

 private:
  detail::Recorder* recorder_;
};

}  // namespace onceward
