#include "runtime/delivery/delegation/judgement.hpp"

namespace onceward::detail {

Judgement judge(const reports::Failure& failure, DelegationBackend* store, HandlerKind kind,
                std::size_t events, Duration timeout, SteadyDuration waited) {
  using enum Outcome::Kind;
  const std::string& error = failure.outcome.error;
  if (failure.is_timeout) return {timed_out(timeout, kind, events, waited)};
  if (failure.outcome.kind == put_off) return {failure.outcome, SqlFault::outage};
  if (store == nullptr) return {failure.outcome};

  const SqlFault fault = store->fault_of({error, failure.code});
  // SQLite itself ends a transaction when the disk is full, so an outage is looked for first.
  if (fault == SqlFault::contention || fault == SqlFault::outage) return {{put_off, error}, fault};
  const bool ended_early =
      failure.at_commit
          ? fault == SqlFault::ended_early
          : failure.of_undo && store->fault_of(*failure.of_undo) == SqlFault::ended_early;
  // What it has written outside the transaction has no receipt, so a retry could double that.
  if (ended_early) {
    return {{permanent,
             "the handler ended its transaction by itself; do not commit or roll back inside it" +
                 (failure.at_commit ? "" : " (" + error + ")")},
            SqlFault::ended_early};
  }
  if (fault == SqlFault::swallowed && failure.at_commit) {
    return {
        {failed,
         "an SQL error was caught inside the transaction, so PostgreSQL has rolled it back; let "
         "the error pass, or catch it around a savepoint"}};
  }
  return {failure.outcome};
}

}  // namespace onceward::detail
