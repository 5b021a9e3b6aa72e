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
  [[noreturn]] void hold_for_a_while(const Event& event);
  void meet_eraser(const Event& event);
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
  /// For its errors. A batch has none, as its error is stored with other events too.
  std::string mark_;
};

/// Throws one of the errors with which a handler may end. Its text starts with `mark`.
[[noreturn]] void throw_any(Random& random, const std::string& mark);

/// Fails the run if the transaction commits, though the delivery's stop token has fired by now.
void forbid_commit_if_stopped(World& world, sqlite::Transaction& tx, const Delivery& delivery);

/// All that a handler writes for an event.
void write_effect(World& world, sqlite::Transaction& tx, const SubscriberPlan& subscriber,
                  const Event& event);

/// The effect that a call commits.
void write_result(World& world, sqlite::Transaction& tx, const SubscriberPlan& subscriber,
                  const Delivery& delivery);

}  // namespace onceward::sim
