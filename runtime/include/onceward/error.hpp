#pragma once

#include <cstddef>
#include <cstdint>
#include <onceward/time.hpp>
#include <optional>
#include <stdexcept>
#include <string>

namespace onceward {

/// The base of all that Onceward throws. An exception from your own code passes through as it is.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// An argument or setting was refused, or a call was made where it cannot work. It wrote nothing.
class InvalidInput : public Error {
 public:
  using Error::Error;
};

/// An event was appended under an id that belongs to an event with another tag or payload, or
/// under an operation id that belongs to one with another tag. The call appended no event.
class Conflict : public InvalidInput {
 public:
  Conflict(const std::string& message, std::size_t index) : InvalidInput{message}, index_{index} {}

  /// The place of that event among those passed to `append`.
  [[nodiscard]] std::size_t index() const noexcept { return index_; }

 private:
  std::size_t index_;
};

/// The database refused, or is not one that this release can use.
class StoreError : public Error {
 public:
  using Error::Error;
};

/// The database is unreachable, read-only or full. Nothing was committed; trying later is safe.
class Unavailable : public StoreError {
 public:
  using StoreError::StoreError;
};

/// A lock was busy, or a deadlock or serialization failure kept recurring. Nothing was committed.
class Contention : public StoreError {
 public:
  using StoreError::StoreError;
};

/// The reply to COMMIT was lost, so the transaction may or may not have committed.
/// Repeating it is safe under `once`. An operation id guards only its event.
class CommitUnknown : public StoreError {
 public:
  using StoreError::StoreError;
};

/// Thrown by a handler: no retry can help, so the event becomes a dead letter at once.
class PermanentError : public Error {
 public:
  using Error::Error;
};

/// What waits for a `RetryAfter`. A group or a subscriber waits in every process.
enum class Hold : std::uint8_t { event, group, subscriber };

/// Thrown by a handler: this attempt failed, and the next is due after `delay`. The other events
/// that it holds use no attempt meanwhile. They wait for `hold_for`, or else for `delay` too.
class RetryAfter : public Error {
 public:
  explicit RetryAfter(Duration delay, const std::string& reason = "the handler asked for a retry",
                      Hold hold = Hold::event, std::optional<Duration> hold_for = {})
      : Error{reason}, delay_{delay}, hold_{hold}, hold_for_{hold_for.value_or(delay)} {}

  [[nodiscard]] Duration delay() const noexcept { return delay_; }
  [[nodiscard]] Hold hold() const noexcept { return hold_; }
  [[nodiscard]] Duration hold_for() const noexcept { return hold_for_; }

 private:
  Duration delay_;
  Hold hold_;
  Duration hold_for_;
};

/// Thrown by a handler: no event can succeed until someone has looked into it. The subscriber is
/// paused in every process, `doctor` gives the reason, and this attempt does not count.
class PauseSubscriber : public Error {
 public:
  using Error::Error;
};

/// Thrown by a handler: the event is due again after `delay`, and this attempt does not count.
class Snooze : public Error {
 public:
  explicit Snooze(Duration delay) : Error{"the handler snoozed the event"}, delay_{delay} {}

  [[nodiscard]] Duration delay() const noexcept { return delay_; }

 private:
  Duration delay_;
};

}  // namespace onceward
