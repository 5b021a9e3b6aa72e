#include "stores/postgres/connection/connection.hpp"

#include <fcntl.h>
#include <libpq-fe.h>
#include <poll.h>
#include <spdlog/fmt/fmt.h>
#include <sys/socket.h>
#include <unistd.h>

#include "stores/postgres/connection/address.hpp"
#include "stores/postgres/connection/pqxx/errors.hpp"
#include "stores/postgres/connection/pqxx/values.hpp"

namespace onceward::postgres {

Connection::Connection(const std::string& connection_string)
    : pq{connection_string}, socket_{fcntl(pq.sock(), F_DUPFD_CLOEXEC, 0)} {
  forbid_reconnecting(pq);
  if (socket_ < 0) throw Unavailable{"cannot connect to PostgreSQL: too many open files"};
}

Connection::~Connection() {
  // Otherwise the destructor of `statements` would wait for the server.
  disconnect(pq);
  close(socket_);
}

void Connection::set_up(const Hook& on_connect) {
  const pqxx::result server = pqxx::nontransaction{pq}.exec(
      "SELECT current_setting('server_encoding'), pg_backend_pid(), session_user, "
      "current_setting('transaction_timeout', true)");
  // A pooler makes up the process id that it gives to its clients.
  behind_pooler = integer_of(server[0][1]) != pq.backendpid();
  const std::string encoding{text_of(server[0][0])};
  // Such a database holds any bytes, and would refuse to send as UTF-8 those that are not.
  if (encoding == "SQL_ASCII") {
    pq.set_client_encoding(encoding);
  } else if (encoding != "UTF8") {
    throw StoreError{"the database's encoding is " + encoding +
                     ", which cannot hold every payload; create it with ENCODING 'UTF8'"};
  }
  has_transaction_timeout = !server[0][3].is_null();
  have_server_watch_client();
  baseline = take_baseline(pq, text_of(server[0][2]), behind_pooler, on_connect);
  is_set_up = true;
}

// Otherwise a statement that waits for a lock would outlive its connection, and still commit.
void Connection::have_server_watch_client() {
  const LocalSettings setting{{"client_connection_check_interval", "1000"}};
  try {
    if (behind_pooler) {
      pqxx::work{pq}.exec(set_local(setting));
      local_settings = setting;
    } else {
      pqxx::nontransaction{pq}.exec(
          fmt::format("SET {} = {}", setting[0].first, setting[0].second));
    }
  } catch (const pqxx::sql_error&) {
    // Ignored: the server's operating system cannot do that.
  }
}

pg_conn* Connection::handle() const {
  // libpqxx lends it only to its large objects.
  struct Handle : pqxx::largeobject {
    using largeobject::raw_connection;
  };
  return static_cast<PGconn*>(Handle::raw_connection(statements.value()));
}

std::string Connection::hidden_error() const {
  if (!statements || pq.is_open()) return {};
  return PQerrorMessage(handle());
}

void Connection::cut() {
  retired = true;
  shutdown(socket_, SHUT_RDWR);
}

bool Connection::is_quiet() const {
  pollfd readable{socket_, POLLIN, 0};
  return poll(&readable, 1, 0) == 0;
}

std::shared_ptr<Connection> connect(const std::string& url) {
  const std::string address = connection_string(url);
  try {
    return std::make_shared<Connection>(address);
  } catch (const pqxx::failure& error) {
    refuse_connection(error);
  }
}

// libpq waits without limit for the answer to a cancel, so that gets a thread which can be left
// behind.
void cancel_statement(const std::shared_ptr<Connection>& connection, const detail::Env& env) {
  const std::stop_source finished;
  std::jthread canceller =
      env.start_thread([connection, finished](const std::stop_token& /*never*/) {
        try {
          connection->pq.cancel_query();
        } catch (const std::exception&) {
          // Ignored: the caller cuts the connection next.
        }
        finished.request_stop();
      });
  env.sleep(std::chrono::seconds{1}, finished.get_token());
  if (!finished.stop_requested()) canceller.detach();
}

}  // namespace onceward::postgres
