#include "stores/postgres/connection/pooled_connection.hpp"

#include <algorithm>
#include <system_error>

#include "runtime/store/backend.hpp"

namespace onceward::postgres {

PooledConnection::PooledConnection(Pool& pool, Pool::Use use, const detail::SessionOptions& session)
    : pool_{&pool} {
  const std::stop_token& abort = session.abort;
  const detail::SteadyTime start = pool.env().now();
  const Duration wait = pool.longest_wait(session, start);
  if (!session.subscriber.empty()) share_.emplace(pool.handlers_, session, start + wait);
  detail::Semaphore& semaphore = use == Pool::Use::application ? pool.application_
                                 : use == Pool::Use::relay     ? pool.relay_
                                                               : pool.listening_;
  permit_ = semaphore.enter(pool.env(),
                            wait - std::chrono::floor<Duration>(pool.env().now() - start), abort);
  if (abort.stop_requested()) detail::refuse_aborted();
  if (!permit_) {
    throw Contention{"no PostgreSQL connection came free within " + format_duration(wait) +
                     "; shorten your transactions, or raise max_connections"};
  }
  connection_ = pool.take();
  if (!connection_->is_set_up) run([&] { connection_->set_up(pool.settings_.on_connect); });
  if (!abort.stop_possible() || use == Pool::Use::listening) return;
  on_abort_.emplace(abort, [this] {
    try {
      // The server may not notice the cut until the statement has ended.
      cancel_statement(connection_, pool_->env());
    } catch (const std::system_error&) {
      // Ignored: there is no thread for the cancel, and the cut still keeps it from committing.
    }
    connection_->cut();
    permit_.reset();
    share_.reset();
  });
}

PooledConnection::~PooledConnection() {
  // This waits for the callback, if it is running.
  on_abort_.reset();
  pool_->put_back(std::move(connection_));
}

pqxx::connection& PooledConnection::connection() const {
  if (auto& statements = connection_->statements) {
    // Its destructor sends ROLLBACK, which the server would log if there were nothing to roll back.
    statements->exec("BEGIN");
    statements.reset();
  }
  return connection_->pq;
}

pqxx::work& PooledConnection::statements() const {
  auto& statements = connection_->statements;
  if (!statements) statements.emplace(connection_->pq).exec("ROLLBACK");
  return *statements;
}

bool PooledConnection::prepare(const std::string& name,
                               const std::function<std::string()>& sql) const {
  if (connection_->behind_pooler || pool_->deallocates_) return false;
  if (!connection_->prepared.contains(name)) prepare_now(connection_->pq, name, sql());
  connection_->prepared.insert(name);
  return true;
}

std::string PooledConnection::prepare_text(const std::string& sql) const {
  auto& names = connection_->names_of_texts;
  const std::string& name =
      names.try_emplace(sql, "onceward_" + std::to_string(names.size())).first->second;
  return prepare(name, [&] { return sql; }) ? name : "";
}

bool PooledConnection::has_prepared(const std::string& name) const {
  return connection_->prepared.contains(name);
}

bool PooledConnection::may_be_kept() const {
  return !connection_->retired && !pool_->handlers_.has_waiters() &&
         !pool_->application_.has_waiters();
}

const Baseline& PooledConnection::baseline() const { return connection_->baseline; }

bool PooledConnection::is_connected() const { return connection_->pq.is_open(); }

bool PooledConnection::is_behind_pooler() const { return connection_->behind_pooler; }

std::string PooledConnection::hidden_error() const { return connection_->hidden_error(); }

LocalSettings PooledConnection::local_settings(std::optional<Duration> timeout) const {
  LocalSettings settings = connection_->local_settings;
  if (!timeout) return settings;
  // Only 0 stops the timer that BEGIN has started. Several handlers may share the transaction, so
  // it gets no limit as a whole.
  if (connection_->has_transaction_timeout) settings.emplace_back("transaction_timeout", "0");
  for (const char* const name : {"statement_timeout", "idle_in_transaction_session_timeout"}) {
    settings.emplace_back(name, std::to_string(timeout->count()));
  }
  return settings;
}

pqxx::result PooledConnection::execute(const std::string& sql) {
  // Claims rely on each statement seeing what was committed before it, whatever the default is.
  const std::string statements =
      "SET LOCAL transaction_isolation = 'read committed'; " + set_local(local_settings()) + sql;
  return run([&] {
    return connection_->statements ? connection_->statements->exec(statements)
                                   : pqxx::nontransaction{connection()}.exec(statements);
  });
}

void PooledConnection::rethrow(Author author) {
  try {
    throw;
  } catch (const pqxx::sql_error& error) {
    // After a failover, new connections will find the new primary.
    if (error.sqlstate() == read_only_state) pool_->retire_all();
    if (error.sqlstate() == deallocated_state) {
      pool_->deallocates_ = true;
      retire();
    }
  } catch (...) {
    // Ignored: it is translated below.
  }
  translate(author, is_connected(), hidden_error());
}

void PooledConnection::retire() { connection_->retired = true; }

PooledConnection::Watched::Watched(const PooledConnection& pooled)
    : connection_{pooled.connection_.get()} {
  connection_->reply_due = pooled.pool_->env().now() + pooled.pool_->wait_timeout();
}

PooledConnection::Watched::~Watched() { connection_->reply_due = detail::SteadyTime::max(); }

}  // namespace onceward::postgres
