#pragma once

#include "tests/sim/app/world.hpp"

namespace onceward::sim {

using Deliveries = std::vector<const Delivery*>;

/// One call of a handler, for as long as it is unfinished: its mischief, and the bounds that it can
/// see. Make it on the handler's thread.
class HandlerCall {
 public:
  /// `tx` is that of a `sets` or `adds` handler.
  HandlerCall(World& world, Program::Life& life, const SubscriberPlan& subscriber,
              const Deliveries& deliveries, const sqlite::Transaction* tx = nullptr);
  HandlerCall(const HandlerCall&) = delete;
  HandlerCall& operator=(const HandlerCall&) = delete;
  ~HandlerCall();

  /// Returns if the handler is to succeed for the event.
  void misbehave(const Event& event);
  /// Waits for the stop token, which must fire by the deadline.
  void await_token();
  void confess(std::string_view what) const;

 private:
  void check_bounds(const Deliveries& deliveries) const;
  void indulge(Vice vice);
  void meet_service(const Event& event);
  void take_long();
  void hang(bool deaf, Duration longer);
  [[noreturn]] void fail();

  World* world_;
  Program::Life* life_;
  const SubscriberPlan* subscriber_;
  bool holds_lock_;
  int disturbances_;
  std::list<Program::Life::Call>::iterator call_;
  FlowLedger::Running running_;
  std::string name_;
};

/// Throws one of the errors with which a handler may end.
[[noreturn]] void throw_any(Random& random);

/// Fails the run if the transaction commits, though the delivery's stop token has fired by now.
void forbid_commit_if_stopped(World& world, sqlite::Transaction& tx, const Delivery& delivery);

/// The effect that a call commits.
void write_result(World& world, sqlite::Transaction& tx, const SubscriberPlan& subscriber,
                  const Delivery& delivery);

}  // namespace onceward::sim
