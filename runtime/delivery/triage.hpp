#pragma once

#include <vector>

#include "runtime/delivery/config/subscriber.hpp"
#include "runtime/delivery/job.hpp"

namespace onceward::detail {

/// What a claim has brought for one subscriber.
struct Haul {
  std::vector<Job> jobs{};
  /// Rows that are only to be settled, such as those whose lease had expired.
  std::vector<Concluded> concluded{};

  /// The subscriber is held, so the rows that it has claimed before are not to start.
  bool is_held = false;

  [[nodiscard]] bool empty() const { return jobs.empty() && concluded.empty() && !is_held; }
};

/// A claim's rows, sorted by whose they are and whether they are to run.
struct Triage {
  std::vector<Haul> hauls;  ///< For each of the subscribers.
  std::vector<Concluded> unmatched;
};

/// What a claim was made with.
struct ClaimTerms {
  /// From before the claim was sent, so that a lease is never thought longer than it is.
  SteadyTime began{};
  std::vector<Duration> leases{};             ///< For each of the subscribers.
  std::map<std::size_t, Passage> passages{};  ///< As the claim gave them.
};

/// Suspects are released unless `run_suspects`.
/// Throws `Error` for a row whose subscriber has no handler for it, which no store may claim.
Triage triage(std::vector<ClaimedRow> rows, const std::vector<Subscriber>& subscribers,
              const ClaimTerms& terms, bool run_suspects);

/// The lease to ask for when claims take `claim_time`. It is the subscriber's own, unless that
/// would leave its handlers no time to start.
Duration lease_for(const Settings& settings, SteadyDuration claim_time);

}  // namespace onceward::detail
