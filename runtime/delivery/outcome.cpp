#include "runtime/delivery/outcome.hpp"

#include "runtime/store/backend.hpp"

namespace onceward::detail {

Outcome outcome_of_exception() {
  using enum Outcome::Kind;
  try {
    throw;
  } catch (const AttemptEnded& ended) {
    return ended.outcome;
  } catch (const TakenOver&) {
    return {taken_over};
  } catch (const Snooze& snooze) {
    return {snoozed, {}, snooze.delay()};
  } catch (const PauseSubscriber& error) {
    return {pauses, error.what()};
  } catch (const RetryAfter& error) {
    return {.kind = retry_after,
            .error = error.what(),
            .delay = error.delay(),
            .hold = error.hold(),
            .hold_for = error.hold_for()};
  } catch (const PermanentError& error) {
    return {permanent, error.what()};
  } catch (const StoreError& error) {
    return {is_transient(error) ? put_off : failed, error.what()};
  } catch (const std::exception& error) {
    return {failed, error.what()};
  } catch (...) {
    return {failed, "the handler threw something that is not a std::exception"};
  }
}

Outcome lost_lease() {
  return {Outcome::Kind::put_off, "the lease could not be renewed, so the handler was stopped"};
}

Outcome timed_out(Duration timeout, HandlerKind kind, std::size_t events,
                  std::chrono::nanoseconds waited) {
  using enum Outcome::Kind;
  // Whoever held the write lock or the connections may be to blame, and not the event.
  if (10 * waited >= timeout) {
    return {put_off, "the handler passed its deadline of " + format_duration(timeout) +
                         " after a long wait for the database"};
  }
  return {.kind = kind != HandlerKind::calls && events > 1 ? in_hung_batch : failed,
          .error = "the handler passed its deadline of " + format_duration(timeout),
          .passed_deadline = true};
}

}  // namespace onceward::detail
