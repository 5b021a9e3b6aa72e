#include "stores/postgres/session/transaction.hpp"

#include <spdlog/fmt/fmt.h>

namespace onceward::postgres {
namespace {

constexpr std::string_view deferrable_constraints = R"(
  SELECT count(*) FILTER (WHERE condeferred), count(*) FROM pg_constraint WHERE condeferrable)";

}  // namespace

LazyTransaction::LazyTransaction(Pool& pool, const detail::SessionOptions& options)
    : abort_{options.abort}, pooled_{pool, Pool::Use::application, options} {
  pooled_.run([&] { return &pooled_.statements(); });
  // A transaction that can be aborted is a handler's, and will end by settling its row.
  if (abort_.stop_possible()) {
    own_settings_ = mark;
    prepared_check_ = pooled_.run([&] {
      return pooled_.prepare("onceward_check",
                             [&] { return pooled_.baseline().check_and_unlock(); });
    });
  }
  own_settings_ += pooled_.local_settings(options.timeout);
  if (options.lock_wait) {
    own_settings_ += fmt::format("SET LOCAL lock_timeout = {};", options.lock_wait->count());
  }
}

LazyTransaction::~LazyTransaction() {
  if (state_ == State::untouched || state_ == State::committed) return;
  try {
    // ROLLBACK keeps advisory locks, and any settings that the user made after a COMMIT of their
    // own.
    const std::string undo = lent_ ? pooled_.baseline().restore(After::rollback) : "";
    pooled_.run([&] { pooled_.statements().exec("ROLLBACK;" + undo); });
  } catch (const std::exception&) {
    pooled_.retire();
  }
}

pqxx::result LazyTransaction::execute(const std::string& sql) {
  if (!in_handler_) return control(sql);
  return run([&](pqxx::transaction_base& on) { return on.exec(sql); });
}

pqxx::result LazyTransaction::run(const Calls& calls) {
  flush();
  if (!in_handler_) return send(calls);
  const Identity handlers = Identity::of(control(Identity::query));
  const Identity& own = pooled_.baseline().identity;
  if (handlers == own) return send(calls);
  control(own.assume());
  // If this fails, so does the transaction or the savepoint, and the role goes back with it.
  pqxx::result result = send(calls);
  control(handlers.assume());
  return result;
}

pqxx::result LazyTransaction::control(const std::string& sql) {
  pqxx::result result = send([&](pqxx::transaction_base& on) {
    return on.exec(with_waiting(undoing_ ? own_settings_ + sql : sql));
  });
  state_ = State::begun;
  return result;
}

void LazyTransaction::flush() {
  if (state_ != State::begun || !waiting_.empty()) control("");
}

pqxx::work& LazyTransaction::work() {
  flush();
  lent_ = true;
  in_handler_ = abort_.stop_possible();
  return pooled_.statements();
}

// Deferred triggers may need the handler's role and settings, so they run first.
void LazyTransaction::end_handler() {
  if (!lent_ || undoing_) return;
  const After after = abort_.stop_possible() ? After::handler : After::application;
  const Baseline& baseline = pooled_.baseline();
  waiting_ += "SET CONSTRAINTS ALL IMMEDIATE;";
  waiting_ +=
      prepared_check_ ? "EXECUTE onceward_check;" + baseline.reset : baseline.restore(after);
  undoing_ = true;
  in_handler_ = false;
}

// `end_handler` made all constraints immediate, and no statement gives each its declared mode
// again. So another handler can share the transaction only if all have the same mode.
bool LazyTransaction::prepare_next_handler() {
  if (!lent_) return true;
  if (!constraints_) {
    const pqxx::result counts = control(std::string{deferrable_constraints});
    const std::int64_t deferred = integer_of(counts[0][0]);
    constraints_ = deferred == 0                          ? Constraints::immediate
                   : deferred == integer_of(counts[0][1]) ? Constraints::deferred
                                                          : Constraints::mixed;
  }
  if (constraints_ == Constraints::deferred) waiting_ += "SET CONSTRAINTS ALL DEFERRED;";
  return constraints_ != Constraints::mixed;
}

void LazyTransaction::commit_after(const std::string& last) {
  end_handler();
  send_commit([&](pqxx::transaction_base& on) { return on.exec(with_waiting(last + "; COMMIT")); });
}

void LazyTransaction::commit_alone(const Calls& statement) { send_commit(statement); }

pqxx::result LazyTransaction::send(const Calls& calls) {
  if (abort_.stop_requested()) detail::refuse_aborted();
  return pooled_.run([&] { return calls(pooled_.statements()); });
}

void LazyTransaction::send_commit(const Calls& calls) {
  const bool was_connected = pooled_.is_connected();
  send([&](pqxx::transaction_base& on) {
    try {
      return calls(on);
    } catch (const pqxx::failure& error) {
      if (was_connected && !pooled_.is_connected())
        refuse_unknown_commit(error, pooled_.hidden_error());
      throw;
    }
  });
  state_ = State::committed;
}

// After a syntax error the server runs none of a text, not even its BEGIN. So BEGIN is sent again
// until a text has succeeded.
std::string LazyTransaction::with_waiting(const std::string& sql) {
  undoing_ = false;
  if (state_ == State::begun) return std::exchange(waiting_, {}) + sql;
  state_ = State::beginning;
  return "BEGIN;" + own_settings_ + sql;
}

}  // namespace onceward::postgres
