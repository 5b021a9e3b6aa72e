#include "actors/common/run_status.hpp"

#include <array>
#include <onceward/redact.hpp>

namespace onceward::detail {

Phase RunStatus::phase() const {
  const std::scoped_lock lock{mutex_};
  return phase_;
}

void RunStatus::enter(Phase phase) {
  const std::scoped_lock lock{mutex_};
  phase_ = std::max(phase_, phase);
  changed_.notify_all();
}

void RunStatus::await(Phase phase, SteadyTime deadline, const std::stop_token& interrupt) const {
  std::unique_lock lock{mutex_};
  env_->wait(changed_, lock, deadline, interrupt, [&] { return phase_ >= phase; });
}

void RunStatus::store_failed(StoreUser user, const TaskFailed& failed, int failures) {
  std::unique_lock lock{mutex_};
  // A refusal says what to do, so it is logged even in the middle of an outage, and in full.
  const bool first = failed.refused ? !store_errors_.contains(user) : store_errors_.empty();
  store_errors_[user] = failed.what;
  lock.unlock();
  if (first) {
    constexpr std::array verbs{"subscribe to", "claim", "settle", "catch up on", "append timers'"};
    std::vector<LogField> fields;
    if (failed.row) fields.emplace_back("row", LogField::Word{failed.row->str()});
    fields.push_back(failed.refused ? LogField{"error", LogField::Word{failed.what}}
                                    : LogField{"error", redacted(failed.what)});
    log_->warning(std::string{"cannot "} + verbs.at(static_cast<std::size_t>(user.use)) +
                      " events, and will keep trying",
                  std::move(fields));
  }
  if (failed.refused || failures >= drain_failures) end_drain(failed.error);
}

void RunStatus::store_worked(StoreUser user) {
  std::unique_lock lock{mutex_};
  const bool recovered = store_errors_.erase(user) > 0 && store_errors_.empty() && !failure_;
  lock.unlock();
  if (recovered) log_->info("the database works again");
}

std::optional<std::string> RunStatus::store_error() const {
  const std::scoped_lock lock{mutex_};
  if (store_errors_.empty()) return std::nullopt;
  return store_errors_.begin()->second;
}

bool RunStatus::is_failing(StoreUse use) const {
  const std::scoped_lock lock{mutex_};
  return store_errors_.contains({use});
}

void RunStatus::suffer(Fault fault, const std::string& what) {
  std::unique_lock lock{mutex_};
  const bool first = faults_.insert_or_assign(fault, what).second;
  lock.unlock();
  if (first) log_->error(what);
}

void RunStatus::note_crash(Fault fault, Role role, int crashes) {
  const std::string what = "the " + std::string{name_of(role)} +
                           (crashes > 1 ? " keeps crashing" : " has crashed") +
                           ", and is being replaced; the log says why";
  suffer(fault, what);
  if (crashes >= drain_failures) end_drain(std::make_exception_ptr(Error{what}));
}

void RunStatus::recover(Fault fault) {
  std::unique_lock lock{mutex_};
  const bool recovered = faults_.erase(fault) > 0 && faults_.empty();
  lock.unlock();
  if (recovered) log_->info("the relay works again");
}

std::optional<std::string> RunStatus::fault() const {
  const std::scoped_lock lock{mutex_};
  if (faults_.empty()) return std::nullopt;
  return faults_.begin()->second;
}

void RunStatus::fail_at_end(std::exception_ptr error) {
  const std::scoped_lock lock{mutex_};
  failure_ = std::move(error);
}

void RunStatus::end_drain(std::exception_ptr error) {
  if (mode_ != Mode::drain) return;
  fail_at_end(std::move(error));
  enter(Phase::ending);
}

void RunStatus::rethrow_failure() const {
  const std::scoped_lock lock{mutex_};
  if (failure_) std::rethrow_exception(failure_);
}

}  // namespace onceward::detail
