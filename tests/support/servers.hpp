#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "tests/support/connection.hpp"
#include "tests/support/loopback.hpp"
#include "tests/support/process.hpp"

namespace onceward::test {

/// The path of one of PostgreSQL's programs.
std::string postgres_tool(const char* name);

/// The URL of the database `postgres` on whichever of these ports accepts writes.
std::string url_of(const std::vector<Port>& ports);

/// A server of the test's own that speaks PostgreSQL's protocol, with its port and its files.
/// Under root it runs as the user `postgres`. It does not outlive the test's process.
class Server {
 public:
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;

  [[nodiscard]] Port port() const { return reserved_.port(); }
  [[nodiscard]] std::string url() const { return url_of({port()}); }
  [[nodiscard]] Connection connect() const { return {StoreKind::postgres, url()}; }

 protected:
  Server();
  ~Server();

  [[nodiscard]] const TempDir& files() const { return files_; }

  /// Runs one of the server's tools to its end. Throws if it fails.
  void run_tool(std::vector<std::string> command) const;
  /// Returns when the server answers a query.
  void launch(std::vector<std::string> command);
  /// Returns when the server has ended.
  void end_with(int signal);

 private:
  Socket reserved_ = Socket::reserve();
  TempDir files_;
  std::optional<Process> process_;
};

/// A PostgreSQL server that a test may stop, kill or damage. It is running once constructed.
class Cluster : public Server {
 public:
  Cluster();

  struct StandbyOf {
    const Cluster& primary;
  };
  /// Returns when the primary's commits wait for this standby.
  explicit Cluster(StandbyOf of);

  /// As `url`, over a Unix socket. That is an abstract one, since a path may be too long.
  [[nodiscard]] std::string socket_url() const;

  void start();
  void stop();
  void kill();
  void promote() const;

  /// Changes a setting for every session, the open ones included.
  void set(const std::string& setting, const std::string& value) const;

  /// Empties `table` and puts /dev/full in place of its file, so that the kernel answers ENOSPC
  /// when the server adds a row.
  void fill_disk_under(const std::string& table) const;
  void make_room_for(const std::string& table) const;

 private:
  [[nodiscard]] std::filesystem::path data() const { return files().path() / "data"; }
};

/// PgBouncer in transaction mode.
class Bouncer : public Server {
 public:
  enum class Sessions : std::uint8_t {
    wiped,     ///< After every transaction, so that nothing works by getting the same one again.
    one_kept,  ///< All clients share one, as it was left.
  };

  /// `overrides` are further lines of its settings.
  explicit Bouncer(const Cluster& cluster, Sessions sessions = Sessions::wiped,
                   const std::string& overrides = {});
};

}  // namespace onceward::test
