#pragma once

#include <string>

#include "stores/postgres/connection/append_tracker.hpp"
#include "stores/postgres/connection/pooled_connection.hpp"

namespace onceward::postgres {

/// Finds the events and timers that no notification tells of, as those from plain SQL. Each look is
/// one short statement, and between two the connection can hear notifications.
///
/// On a server where nothing is written, the round trips would be most of an idle worker's cost. So
/// there the server itself waits for the next commit, and a notification comes up to a pause late.
class ChangeWatch {
 public:
  /// It changes the session's settings, so `pooled` must be retired. `schema` is the schema's name.
  ChangeWatch(PooledConnection& pooled, std::string_view schema, const detail::Env& env);

  /// Says whether an event may have been committed since the last look, or the first timer is
  /// another. It may wait for up to 200 ms.
  [[nodiscard]] bool look();
  [[nodiscard]] detail::SteadyTime next_look() const { return next_look_; }

  void note_announcement();

 private:
  bool stays_calm();
  pqxx::result ask(detail::SteadyTime now);
  bool has_new_events(const ResultRow& row, detail::SteadyTime now);
  bool has_new_timer(const ResultRow& row, detail::SteadyTime began, detail::SteadyTime now);

  PooledConnection* pooled_;
  std::string schema_;  ///< As an identifier.
  const detail::Env* env_;
  AppendTracker appends_;
  bool was_announced_ = false;
  /// The server's snapshots when it last gave the sequence, and the first timer.
  std::string events_seen_;
  std::string timers_seen_;
  std::string first_timer_;
  detail::SteadyTime timers_rest_until_ = detail::SteadyTime::min();
  bool waits_in_server_ = false;
  detail::SteadyTime may_wait_from_ = detail::SteadyTime::min();
  detail::SteadyTime next_look_ = detail::SteadyTime::min();
};

}  // namespace onceward::postgres
