#pragma once

#include <functional>
#include <onceward/doctor.hpp>
#include <onceward/operations.hpp>
#include <string>

#include "tests/support/outbox.hpp"
#include "tests/support/stores.hpp"

namespace onceward::test {

using Words = std::vector<std::string>;

/// An outbox whose time stands still, and its operator.
struct Scene : Outbox {
  explicit Scene(StoreKind kind) : Outbox{kind} {}

  /// Gives each due `Ping` one attempt at a `calls` subscriber, and gives the numbers that it got.
  /// `first` may throw.
  Numbers deliver(const std::string& subscriber, const std::function<void(int)>& first = {}) const;

  /// The same for a subscriber with those tags and options.
  Numbers deliver(const std::string& subscriber, const Words& tags,
                  const SubscriberOptions& options) const;

  /// The same for an `adds` subscriber that inserts into `effects`.
  void apply(const std::string& subscriber, const SubscriberOptions& options = {}) const;

  /// Appends an event with the payload of a `Ping` under any tag.
  EventId append_as(const std::string& tag, int n, AppendOptions options = {});

  /// The names of the timers, soonest first.
  [[nodiscard]] Words timers() const;

  /// The notes of `doctor`, as one text.
  [[nodiscard]] std::string notes() const;

  /// The answer for the event's first subscriber.
  [[nodiscard]] Explanation why(const EventId& id) const;
  /// As in `crm: queued, mail: paused`.
  [[nodiscard]] std::string reasons(const EventId& id) const;

  testing::ManualClock clock{store};
  Operations operations{store};
};

/// The kinds of the findings, as in `dead_letters, paused (warning)`.
std::string in_short(const Diagnosis& diagnosis);
/// What `doctor` finds, but for what is so of every test's database.
Diagnosis examine(const Scene& scene);
std::string findings(const Scene& scene);
/// The problem and the cure of one of those.
std::string words(const Scene& scene, std::size_t which = 0);

/// Of an event that `append_as` appended.
int number_of(Event event);

/// For `deliver`: makes a dead letter, or fails the attempt.
[[noreturn]] void reject(int n);
[[noreturn]] void stumble(int n);

}  // namespace onceward::test
