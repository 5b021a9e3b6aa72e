#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "actors/common/actor.hpp"

namespace onceward::detail {

/// An actor's rows from their outcome until it is stored. It applies the policy, has the settlers
/// store the result, and reports each attempt only then.
class Unsettled {
 public:
  /// `subscriber` is none for the rows that have no subscription.
  Unsettled(Context& context, Port& port, std::optional<std::size_t> subscriber);

  void add(Concluded concluded);
  /// The claim of the first row that has not been sent.
  [[nodiscard]] std::optional<Fence> unsent_fence() const;
  [[nodiscard]] std::size_t unsent() const {
    return static_cast<std::size_t>(next_) - static_cast<std::size_t>(first_unsent_);
  }
  /// Sends what was added since the last call.
  void send();

  /// Sends all again, as a settler may have been replaced.
  void meet(std::vector<SettlerAddress> settlers);
  void note(const Settled& settled);

  [[nodiscard]] std::size_t rows() const { return entries_.size(); }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  /// The rows of the key whose calls have succeeded.
  [[nodiscard]] std::vector<RowRef> returned(const std::optional<std::string>& key) const;
  /// One that the store refuses does not count, as it would keep all other suspects waiting.
  [[nodiscard]] bool has_suspect() const { return !suspects_.empty(); }
  /// Whether one of them pauses or holds the subscriber, or may open its breaker, and the store has
  /// not answered yet.
  [[nodiscard]] bool has_halt() const { return !halts_.empty(); }
  /// Whether anything was stored since the last call that may have made a row due.
  bool take_unblocked() { return std::exchange(unblocked_, false); }

 private:
  /// Drops the payloads and headers of a refused row and of those behind it in its key. No deadline
  /// ends their wait, so their memory would hold up other rows.
  void lighten_from(Ticket refused);
  /// For the entry that is added next.
  void note_feedback(const Concluded& concluded, std::optional<Settlement>& settlement);
  void note_stored(const EndedAttempt& attempt);

  Context* context_;
  Port* port_;
  std::optional<std::size_t> subscriber_;
  std::vector<SettlerAddress> settlers_;

  std::map<Ticket, EndedAttempt> entries_;
  Ticket next_{};
  Ticket first_unsent_{};
  /// Attempts that left nothing to store, and are not reported yet.
  std::vector<EndedAttempt> complete_;
  std::size_t bytes_ = 0;
  std::set<Ticket> suspects_;
  std::map<Ticket, Feedback> feedback_;
  std::set<Ticket> halts_;
  FailureStreak streak_;
  bool unblocked_ = false;
};

}  // namespace onceward::detail
