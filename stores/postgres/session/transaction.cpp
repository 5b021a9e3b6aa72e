#include "stores/postgres/session/transaction.hpp"

#include <libpq-fe.h>

namespace onceward::postgres {

LazyTransaction::LazyTransaction(Pool& pool, const detail::SessionOptions& options)
    : abort_{options.abort}, pooled_{pool, Pool::Use::application, options} {
  pooled_.run([&] { return &pooled_.statements(); });
  settings_ = pooled_.local_settings(options.timeout);
  // A transaction that can be aborted is a handler's, and will end by settling its row.
  if (abort_.stop_possible()) {
    settings_.push_back(mark);
    prepared_check_ = pooled_.run([&] {
      return pooled_.prepare("onceward_check",
                             [&] { return pooled_.baseline().check_and_unlock(); });
    });
  }
  if (options.lock_wait) {
    settings_.emplace_back("lock_timeout", std::to_string(options.lock_wait->count()));
  }
  own_settings_ = set_local(settings_);
}

LazyTransaction::~LazyTransaction() {
  try {
    roll_back();
  } catch (const std::exception&) {
    pooled_.retire();
  }
}

void LazyTransaction::roll_back() {
  if (state_ == State::untouched || state_ == State::ended) return;
  // ROLLBACK keeps advisory locks, and any settings that the user made after a COMMIT of their own.
  const std::string undo = lent_ ? pooled_.baseline().restore(After::rollback) : "";
  pooled_.run([&] { pooled_.statements().exec("ROLLBACK;" + undo); });
  state_ = State::ended;
}

bool LazyTransaction::has_failed() const {
  return PQtransactionStatus(pooled_.handle()) == PQTRANS_INERROR;
}

bool LazyTransaction::is_sound() const {
  return PQtransactionStatus(pooled_.handle()) == PQTRANS_INTRANS;
}

void LazyTransaction::defer(std::string_view sql) {
  if (std::exchange(undoing_, false)) waiting_ += own_settings_;
  waiting_ += sql;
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
  if (constraints_ != Constraints::none) waiting_ += "SET CONSTRAINTS ALL IMMEDIATE;";
  in_handler_ = false;
  if (!separator_.empty()) {
    waiting_ += separator_;
    return;
  }
  const After after = abort_.stop_possible() ? After::handler : After::application;
  const Baseline& baseline = pooled_.baseline();
  waiting_ +=
      prepared_check_ ? "EXECUTE onceward_check;" + baseline.reset : baseline.restore(after);
  undoing_ = true;
}

Constraints LazyTransaction::constraints() {
  if (!constraints_) constraints_ = constraints_in(control(count_constraints));
  return *constraints_;
}

bool LazyTransaction::prepare_next_handler() {
  if (constraints() == Constraints::mixed) return false;
  if (separator_.empty()) begin_sharing();
  if (constraints() == Constraints::deferred) defer("SET CONSTRAINTS ALL DEFERRED;");
  return true;
}

void LazyTransaction::begin_sharing() {
  LocalSettings settings = settings_;
  settings.push_back(followers_impatience);
  std::vector<std::string> statements = pooled_.baseline().restore_quickly(settings);
  const std::string name = pooled_.run([&] { return pooled_.prepare_text(statements.back()); });
  if (!name.empty()) statements.back() = "EXECUTE " + name;
  for (const std::string& statement : statements) separator_ += statement + ';';
  defer(set_local({followers_impatience}));
}

void LazyTransaction::end_sharing() {
  if (!std::exchange(separator_, {}).empty()) defer("SET LOCAL lock_timeout = DEFAULT;");
}

void LazyTransaction::commit_after(const std::string& last) {
  end_handler();
  send_commit([&](pqxx::transaction_base& on) { return on.exec(with_waiting(last + "; COMMIT")); });
}

pqxx::result LazyTransaction::commit_and_begin(const std::string& last, const std::string& first) {
  end_handler();
  pqxx::result result = send_commit([&](pqxx::transaction_base& on) {
    return on.exec(with_waiting(last + "; COMMIT; BEGIN;" + own_settings_ + first));
  });
  state_ = State::begun;
  lent_ = false;
  constraints_.reset();
  return result;
}

void LazyTransaction::commit_alone(const Calls& statement) { send_commit(statement); }

pqxx::result LazyTransaction::send(const Calls& calls) {
  if (abort_.stop_requested()) detail::refuse_aborted();
  return pooled_.run([&] { return calls(pooled_.statements()); });
}

pqxx::result LazyTransaction::send_commit(const Calls& calls) {
  const bool was_connected = pooled_.is_connected();
  pqxx::result result = send([&](pqxx::transaction_base& on) {
    try {
      return calls(on);
    } catch (const pqxx::failure& error) {
      if (was_connected && !pooled_.is_connected())
        refuse_unknown_commit(error, pooled_.hidden_error());
      throw;
    }
  });
  state_ = State::ended;
  return result;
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
