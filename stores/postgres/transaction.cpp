#include "stores/postgres/transaction.hpp"

#include <spdlog/fmt/fmt.h>

namespace onceward::postgres {

LazyTransaction::LazyTransaction(Pool& pool, const detail::SessionOptions& options)
    : abort_{options.abort}, lease_{pool, Pool::Use::application, options.abort}, begin_{"BEGIN;"} {
  lease_.run([&] { return &lease_.statements(); });
  // Only a handler's transactions can be aborted, and only they settle.
  if (abort_.stop_possible()) begin_ += "SET LOCAL onceward.effect = on;";
  if (options.timeout) {
    begin_ += fmt::format(
        "SET LOCAL statement_timeout = {0}; SET LOCAL idle_in_transaction_session_timeout = {0};",
        options.timeout->count());
  }
}

LazyTransaction::~LazyTransaction() {
  if (state_ == State::untouched || state_ == State::committed) return;
  try {
    lease_.run([&] { lease_.statements().exec("ROLLBACK"); });
  } catch (const std::exception&) {
    lease_.retire();
  }
}

pqxx::result LazyTransaction::execute(const std::string& sql) {
  pqxx::result result = send([&](pqxx::transaction_base& on) { return on.exec(with_begin(sql)); });
  state_ = State::begun;
  return result;
}

pqxx::result LazyTransaction::run(const Calls& calls) {
  if (state_ != State::begun) execute("");
  return send(calls);
}

pqxx::work& LazyTransaction::work() {
  if (state_ != State::begun) execute("");
  return lease_.statements();
}

void LazyTransaction::commit_after(const std::string& last) {
  send_commit([&](pqxx::transaction_base& on) { return on.exec(with_begin(last + "; COMMIT")); });
}

void LazyTransaction::commit_alone(const Calls& statement) { send_commit(statement); }

pqxx::result LazyTransaction::send(const Calls& calls) {
  if (abort_.stop_requested()) detail::refuse_aborted();
  return lease_.run([&] { return calls(lease_.statements()); });
}

void LazyTransaction::send_commit(const Calls& calls) {
  const bool was_connected = lease_.is_connected();
  send([&](pqxx::transaction_base& on) {
    try {
      return calls(on);
    } catch (const pqxx::failure&) {
      if (was_connected && !lease_.is_connected()) refuse_unknown_commit();
      throw;
    }
  });
  state_ = State::committed;
}

// The server runs none of a text that it cannot read, so BEGIN is sent until it has been answered.
std::string LazyTransaction::with_begin(const std::string& sql) {
  if (state_ == State::begun) return sql;
  state_ = State::beginning;
  return begin_ + sql;
}

}  // namespace onceward::postgres
