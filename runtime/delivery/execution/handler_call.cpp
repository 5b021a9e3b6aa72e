#include "runtime/delivery/execution/handler_call.hpp"

#include "runtime/delivery/execution/epilogue.hpp"
#include "runtime/delivery/execution/flight.hpp"
#include "runtime/delivery/execution/invocation.hpp"

namespace onceward::detail {
namespace {

class DoomedCommitter final : public CallCommitter {
 public:
  Verdict commit_call(const Delivery& /*delivery*/, const Work& /*work*/) override {
    refuse_aborted();
  }
};

}  // namespace

void HandlerCaller::call(std::span<Job* const> jobs, Invocation invocation) {
  Session* const session = invocation.transaction ? &invocation.transaction->session() : nullptr;
  const bool drops_appends = session != nullptr && jobs.front()->row.had_before;
  // Setting the transaction up may wait for the database, which is not the handler's time.
  if (drops_appends) session->begin_dropping_appends();
  if (session != nullptr) session->native();
  const Env& env = execution_->core.env();
  Assignment& assignment = execution_->assignment;
  const std::optional<Duration> timeout = execution_->session.timeout;
  const SteadyTime start = env.now();
  Curfew curfew{assignment.stop_token(), execution_->stopping};
  if (timeout) curfew.deadline = start + *timeout;
  if (const auto& flight = invocation.flight) {
    curfew.stop = flight->stop_token();
    curfew.deadline = flight->deadline();
  }
  prepare_deliveries(jobs, curfew, start);
  invocation.deliveries = deliveries_;
  invocation.is_commit = jobs.front()->effect != nullptr;
  if (!invocation.is_commit && !execution_->config.middleware().empty()) begin_for_middleware(jobs);
  if (!assignment.enter(jobs, start)) throw AttemptEnded{{Outcome::Kind::not_started}};
  env.reach(Failpoint::before_handler);
  if (!invocation.is_commit) {
    const auto mishap = env.instruments().take_mishap(execution_->subscriber.name);
    if (mishap) stage(*mishap, jobs, invocation);
  }
  invoke(*jobs.front(), std::move(invocation));
  const SteadyTime end = env.now();
  assignment.leave(end);
  if (timeout && end - start > *timeout) {
    throw AttemptEnded{
        timed_out(*timeout, jobs.front()->handler->kind, jobs.size(), assignment.waited(end))};
  }
  if (thrown_) std::rethrow_exception(thrown_);
  if (session != nullptr) session->end_handler();
  if (drops_appends) session->end_dropping_appends();
}

void HandlerCaller::prepare_deliveries(std::span<Job* const> jobs, const Curfew& curfew,
                                       SteadyTime start) {
  deliveries_.clear();
  deliveries_.reserve(jobs.size());
  for (const Job* job : jobs) {
    if (const auto late = job->lateness(start); late && execution_->session.timeout) {
      throw AttemptEnded{*late};
    }
    deliveries_.emplace_back(curfew, job->row.event, execution_->subscriber.name,
                             execution_->first_name);
  }
}

void HandlerCaller::begin_for_middleware(std::span<Job* const> jobs) const {
  // A call that is made again with no ending was undone by contention, or by `deliver_twice`.
  tell_end(jobs, {Outcome::Kind::put_off});
  const auto epilogue = std::make_shared<Epilogue>();
  execution_->assignment.change_jobs([&] {
    for (Job* job : jobs) {
      if (job->epilogue) job->row.read();
      job->epilogue = epilogue;
    }
  });
}

void HandlerCaller::invoke(const Job& first, Invocation invocation) {
  const AttemptState state{first.epilogue.get(), &execution_->assignment};
  invocation.state = &state;
  const auto body = [&] {
    first.effect ? first.effect(*invocation.transaction) : first.handler->invoke(invocation);
  };
  thrown_ = nullptr;
  try {
    invoke_wrapped(execution_->config, invocation, body);
  } catch (...) {
    thrown_ = std::current_exception();
  }
}

void HandlerCaller::stage(Mishap mishap, std::span<Job* const> jobs, Invocation invocation) {
  const Env& env = execution_->core.env();
  const std::stop_source stopped;
  stopped.request_stop();
  prepare_deliveries(jobs, {stopped.get_token(), execution_->stopping, env.now()}, {});
  DoomedCommitter committer;
  if (invocation.committer != nullptr) invocation.committer = &committer;
  if (invocation.flight) invocation.flight->stop();
  invocation.deliveries = deliveries_;
  const SessionOptions aborted{stopped.get_token()};
  const ThreadScope scope{execution_->core, aborted, invocation.transaction};
  invoke(*jobs.front(), std::move(invocation));
  execution_->assignment.leave(env.now());
  if (mishap == Mishap::crash) throw AttemptEnded{{Outcome::Kind::left_leased}};
  throw AttemptEnded{timed_out(execution_->subscriber.settings.timeout, jobs.front()->handler->kind,
                               jobs.size(), {})};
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
