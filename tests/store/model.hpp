#pragma once

#include <map>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

#include "runtime/store/claim.hpp"
#include "tests/support/connection.hpp"

namespace onceward::test {

/// A store did what its contract does not allow, or left undone what it demands.
class Breach : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The contract of a store's claims and settles, said as simply as possible: a list of deliveries,
/// the subscriptions and a clock. An event is known by its number, which counts the appends.
///
/// A store may choose when it routes an event, and which of the rows that are ready it leases. So
/// the model is told those choices, and throws `Breach` unless they were allowed.
class Model {
 public:
  void append(int n, const NewEvent& event);
  void advance(Duration by) { now_ += by; }

  void subscribe(const std::string& subscriber, const std::vector<std::string>& tags);
  /// Discards its backlog too.
  void unsubscribe(const std::string& subscriber);
  void set_paused(const std::string& subscriber, bool paused);
  [[nodiscard]] bool is_subscribed(const std::string& subscriber) const {
    return subscriptions_.contains(subscriber);
  }

  /// The store has routed the event, now or before. If now, those who subscribe to it get it.
  void note_routed(int n);

  /// Checks a claim, after `note_routed` for all that it routed, and takes its leases.
  void note_claim(const detail::ClaimRequest& request, const detail::Claim& claim);

  /// `subscriber` is empty for a row that no subscription matched. False if the lease of that
  /// claim has been ended or taken over.
  bool settle(int n, const std::string& subscriber, detail::Fence claim,
              const detail::Settlement& settlement);

  enum class Requeue : std::uint8_t { by_sql, by_operations };
  /// These take all the dead letters of an event.
  void requeue(int n, Requeue how);
  void discard(int n);
  /// The events that have one.
  [[nodiscard]] std::vector<int> dead_letters() const;

  /// Says how many rows it deleted.
  std::size_t clean(Duration retention);

  [[nodiscard]] bool all_processed() const;
  /// What `outbox_events` must hold: each row's number, subscriber, attempts and state.
  [[nodiscard]] std::multiset<Row> rows() const;

  /// The number of the event, which its payload starts with.
  static int number_of(const detail::ClaimedRow& row) { return std::stoi(row.event.payload); }

 private:
  struct Delivery {
    int n = 0;
    std::string tag;
    std::optional<std::string> key;
    std::size_t bytes = 0;
    Duration due{};
    std::string subscriber{};  ///< Empty until it is routed.
    /// Orders the deliveries of one subscriber and key.
    int place = 0;
    int attempts = 0;
    std::optional<Duration> leased_until{};
    /// Of its lease, or of the last attempt that it had.
    std::optional<detail::Fence> fence{};
    /// Of its last lease as a row that no subscription matched.
    std::optional<detail::Fence> unmatched_fence{};
    bool reclaimed = false;  ///< Its last claim found a lease that had run out.
    bool suspect = false;
    int expiries = 0;
    int put_offs = 0;
    bool dead = false;
    std::optional<Duration> processed_at{};

    [[nodiscard]] std::string name() const;
  };
  using Obstacle = std::optional<std::string>;

  [[nodiscard]] std::vector<std::string> subscribers_of(const std::string& tag) const;
  [[nodiscard]] bool is_running(const Delivery& delivery) const;
  /// Whether it is the subscriber's, or will be once it is routed.
  [[nodiscard]] bool is_for(const Delivery& delivery, const std::string& subscriber) const;
  /// The subscriber's unfinished deliveries that must go before it, in no order.
  [[nodiscard]] std::vector<const Delivery*> ahead_of(const Delivery& delivery,
                                                      const std::string& subscriber) const;
  Delivery* find(int n, const std::string& subscriber);
  void keep_running_first(const std::string& subscriber, const std::string& key, int place);

  /// What forbids a lease, apart from the due time, the order and the bounds of the claim.
  /// `demand` is null for a row that is claimed as unmatched.
  [[nodiscard]] Obstacle obstacle_to(const Delivery& delivery, const detail::ClaimRequest& request,
                                     const detail::Demand* demand) const;

  /// Whether a claim need not take it, although nothing forbids that.
  [[nodiscard]] static bool may_be_left(const Delivery& delivery,
                                        const detail::ClaimRequest& request);

  void check_and_lease(const detail::ClaimRequest& request, const detail::Claim& claim,
                       std::size_t at);
  void check_nothing_is_left(const detail::ClaimRequest& request, const detail::Claim& claim) const;

  Duration now_{};
  std::vector<Delivery> deliveries_;
  std::map<std::string, std::set<std::string>> subscriptions_;
  std::set<std::string> paused_;
};

}  // namespace onceward::test
