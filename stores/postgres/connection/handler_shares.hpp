#pragma once

#include <condition_variable>
#include <cstddef>
#include <list>
#include <mutex>
#include <set>
#include <string>
#include <string_view>

#include "runtime/store/backend.hpp"

namespace onceward::postgres {

/// Whether a subscriber that holds `own` of the `connections` may take one more, while all handlers
/// together hold `all`. A fifth is left to the application, and another fifth to subscribers that
/// hold none. A subscriber also leaves as many as it holds, so it gets about half at most.
bool may_take_connection(std::size_t connections, std::size_t all, std::size_t own);

/// Decides how many of the application's connections each subscriber's handlers hold, as
/// `may_take_connection` allows. Those that may take one do so in the order in which they came.
///
/// The subscribers whose last transaction lasted until its deadline count as one. Otherwise enough
/// of them, with a connection each, would leave none for the others. Thread-safe.
class HandlerShares {
 public:
  /// The right to one connection. It may be destroyed on any thread.
  class Share {
   public:
    /// Throws `Contention` if `until` passes, and `StoreError` if the session is aborted first.
    Share(HandlerShares& shares, const detail::SessionOptions& session, detail::SteadyTime until);
    Share(const Share&) = delete;
    Share& operator=(const Share&) = delete;
    ~Share();

   private:
    HandlerShares* shares_;
    std::string subscriber_;
    std::string account_;
    std::stop_token abort_;
    detail::SteadyTime deadline_ = detail::SteadyTime::max();
  };

  HandlerShares(std::size_t connections, const detail::Env& env)
      : connections_{connections}, env_{&env} {}

  [[nodiscard]] bool has_waiters();

 private:
  struct Waiter {
    explicit Waiter(std::string_view name) : subscriber{name} {}

    std::string_view subscriber;
    std::condition_variable_any called;
  };

  /// What the subscriber's connections are counted under.
  [[nodiscard]] std::string_view account_of(std::string_view subscriber) const;
  [[nodiscard]] std::list<Waiter>::iterator next_in_line();
  void call_next();

  std::size_t connections_;
  const detail::Env* env_;
  std::mutex mutex_;
  std::multiset<std::string, std::less<>> held_;  ///< The account of each share.
  std::set<std::string, std::less<>> hanging_;
  std::list<Waiter> line_;
};

}  // namespace onceward::postgres
