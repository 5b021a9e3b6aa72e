#include "runtime/delivery/execution/handler_call.hpp"

namespace onceward::detail {

void HandlerCaller::call(std::span<Job* const> jobs, TransactionCore* transaction,
                         CallCommitter* committer) {
  // Setting the transaction up may wait for the database, which is not the handler's time.
  if (transaction != nullptr) transaction->session().native();
  const Env& env = execution_->core.env();
  const Handler& handler = *jobs.front()->handler;
  const SteadyTime start = env.now();
  prepare_deliveries(jobs, start);
  if (!execution_->assignment.enter(jobs, start)) throw AttemptEnded{{Outcome::Kind::not_started}};
  env.reach(Failpoint::before_handler);
  thrown_ = nullptr;
  try {
    handler.invoke({deliveries_, transaction, committer});
  } catch (...) {
    thrown_ = std::current_exception();
  }
  const SteadyTime end = env.now();
  execution_->assignment.leave(end);
  if (const auto timeout = execution_->session.timeout; timeout && end - start > *timeout) {
    throw AttemptEnded{
        timed_out(*timeout, handler.kind, jobs.size(), execution_->assignment.waited(end))};
  }
  if (thrown_) std::rethrow_exception(thrown_);
  if (transaction != nullptr) transaction->session().end_handler();
}

void HandlerCaller::prepare_deliveries(std::span<Job* const> jobs, SteadyTime start) {
  const Subscriber& subscriber = execution_->subscriber;
  const std::optional<Duration> timeout = execution_->session.timeout;
  deliveries_.clear();
  deliveries_.reserve(jobs.size());
  for (const Job* job : jobs) {
    if (timeout && start >= job->start_by) {
      throw AttemptEnded{{Outcome::Kind::not_started}};
    }
    deliveries_.emplace_back(job->row.event, subscriber.name, execution_->first_name,
                             execution_->assignment.stop_token());
  }
}

bool HandlerCaller::met_undecodable() const {
  try {
    if (thrown_) std::rethrow_exception(thrown_);
    return false;
  } catch (const Undecodable&) {
    return true;
  } catch (...) {
    return false;
  }
}

}  // namespace onceward::detail
