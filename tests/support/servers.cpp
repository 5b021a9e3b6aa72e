#include "tests/support/servers.hpp"

#include <pwd.h>
#include <sys/shm.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <tuple>
#include <utility>

namespace onceward::test {

std::string postgres_tool(const char* name) {
  // scripts/with-postgres sets it, so that all servers and tools of a run have one version.
  const char* const chosen = std::getenv("ONCEWARD_TEST_POSTGRES_BIN");
  return std::filesystem::path{chosen != nullptr ? chosen : ONCEWARD_POSTGRES_BIN} / name;
}

namespace {

std::string text_of(Port port) { return std::to_string(static_cast<int>(port)); }

std::vector<std::string> unprivileged(std::vector<std::string> command) {
  std::vector<std::string> wrapped{"setpriv", "--pdeathsig=QUIT"};
  if (geteuid() == 0) {
    wrapped.insert(wrapped.end(), {"--reuid=postgres", "--regid=postgres", "--init-groups"});
  }
  wrapped.insert(wrapped.end(), std::move_iterator{command.begin()},
                 std::move_iterator{command.end()});
  return wrapped;
}

void await(const Connection& connection, const std::string& condition) {
  if (!eventually([&] { return connection.value("SELECT " + condition) == "t"; })) {
    throw std::runtime_error{"the server never reached " + condition};
  }
}

bool answers(const Connection& connection) {
  try {
    return connection.number("SELECT 1") == 1;
  } catch (const std::runtime_error&) {
    return false;
  }
}

}  // namespace

std::string url_of(const std::vector<Port>& ports) {
  std::string hosts;
  for (const Port port : ports) {
    hosts += (hosts.empty() ? "127.0.0.1:" : ",127.0.0.1:") + text_of(port);
  }
  return "postgres://postgres@" + hosts + "/postgres";
}

Server::Server() {
  if (geteuid() != 0) return;
  const passwd* user = getpwnam("postgres");
  if (user == nullptr || chown(files_.path().c_str(), user->pw_uid, user->pw_gid) != 0) {
    throw std::runtime_error{"cannot give " + files_.path().string() + " to the user postgres"};
  }
}

Server::~Server() {
  if (!process_) return;
  process_->signal(SIGQUIT);
  // If it does not end, the destructor of its process kills it.
  std::ignore = eventually([this] { return !process_->running(); });
}

void Server::run_tool(std::vector<std::string> command) const {
  const std::string tool = command.front();
  const Finished finished = run(unprivileged(std::move(command)), {.directory = files_.path()});
  if (finished.status != 0) throw std::runtime_error{tool + " failed:\n" + finished.err};
}

void Server::launch(std::vector<std::string> command) {
  const std::string program = command.front();
  process_.emplace(unprivileged(std::move(command)), ProcessOptions{.directory = files_.path()});
  if (!eventually([this] { return !process_->running() || answers(connect()); }) ||
      !process_->running()) {
    throw std::runtime_error{program + " did not start:\n" + process_->err()};
  }
}

void Server::end_with(int signal) {
  process_->signal(signal);
  process_->wait();
}

Cluster::Cluster() {
  run_tool({postgres_tool("initdb"), "--pgdata", data(), "--username=postgres", "--auth=trust",
            "--encoding=UTF8", "--no-locale", "--no-sync", "--wal-segsize=1"});
  // Not on the command line, where `set` could not override it.
  std::ofstream{data() / "postgresql.conf", std::ios::app} << "fsync = off\n";
  start();
}

Cluster::Cluster(StandbyOf of) {
  run_tool({postgres_tool("pg_basebackup"), "--pgdata", data(), "--dbname", of.primary.url(),
            "--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest"});
  start();
  of.primary.set("synchronous_standby_names", "*");
  await(of.primary.connect(), "EXISTS (SELECT FROM pg_stat_replication WHERE sync_state = 'sync')");
}

void Cluster::start() {
  launch({postgres_tool("postgres"), "-D", data(), "-p", text_of(port()),
          "--listen_addresses=127.0.0.1", "--unix_socket_directories=@onceward",
          "--shared_buffers=16MB", "--dynamic_shared_memory_type=mmap", "--autovacuum=off",
          "--wal_keep_size=64MB"});
}

std::string Cluster::socket_url() const {
  return "postgres:///postgres?user=postgres&host=%40onceward&port=" + text_of(port());
}

void Cluster::stop() { end_with(SIGINT); }

void Cluster::kill() {
  // The seventh line names a shared memory segment, which a killed server would leave behind.
  std::istringstream segment{lines_of(read_file(data() / "postmaster.pid")).at(6)};
  std::string key;
  int id = -1;
  segment >> key >> id;
  end_with(SIGKILL);
  shmctl(id, IPC_RMID, nullptr);
}

void Cluster::promote() const { await(connect(), "pg_promote()"); }

void Cluster::set(const std::string& setting, const std::string& value) const {
  const Connection connection = connect();
  connection.sql("ALTER SYSTEM SET " + setting + " = " + literal(value));
  connection.sql("SELECT pg_reload_conf()");
  await(connection, "current_setting(" + literal(setting) + ") = " + literal(value));
}

void Cluster::fill_disk_under(const std::string& table) const {
  // TRUNCATE gives the table a new file, which no other session has open yet.
  const std::filesystem::path file =
      data() / connect().value("TRUNCATE " + table + "; SELECT pg_relation_filepath(" +
                               literal(table) + ")");
  std::filesystem::remove(file);
  std::filesystem::create_symlink("/dev/full", file);
}

void Cluster::make_room_for(const std::string& table) const {
  connect().sql("VACUUM FULL " + table);
}

Bouncer::Bouncer(const Cluster& cluster, Sessions sessions, const std::string& overrides) {
  const std::string settings =
      "[databases]\n"
      "postgres = host=127.0.0.1 user=postgres port=" +
      text_of(cluster.port()) +
      "\n"
      "[pgbouncer]\n"
      "listen_addr = 127.0.0.1\n"
      "unix_socket_dir =\n"
      "auth_type = any\n"
      "pool_mode = transaction\n"
      "server_round_robin = 1\n"
      "server_reset_query = DISCARD ALL\n" +
      (sessions == Sessions::wiped ? "default_pool_size = 4\nserver_reset_query_always = 1\n"
                                   : "default_pool_size = 1\n") +
      "listen_port = " + text_of(port()) + '\n' + overrides + '\n';
  const std::string file = files().write("pgbouncer.ini", settings);
  std::filesystem::permissions(file, std::filesystem::perms::others_read,
                               std::filesystem::perm_options::add);
  launch({ONCEWARD_PGBOUNCER, file});
}

}  // namespace onceward::test
