#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "stores/postgres/connection/pqxx/versions.hpp"

namespace onceward::postgres {

/// Whose rights a connection's statements have.
struct Identity {
  static constexpr const char* query = "SELECT session_user, current_setting('role')";
  /// From the first two columns of a result.
  static Identity of(const pqxx::result& result);

  /// Statements that take it on until the transaction ends.
  [[nodiscard]] std::string assume() const;
  bool operator==(const Identity&) const = default;

  std::string user;
  std::string role;  ///< `none` for the user's own.
};

/// Each name with its value.
using LocalSettings = std::vector<std::pair<std::string_view, std::string>>;
/// The statements that make them until the transaction ends. The values need no quotes.
std::string set_local(const LocalSettings& settings);

/// What has just finished with the connection.
enum class After : std::uint8_t {
  handler,      ///< The statements fail if it has ended its transaction.
  application,  ///< Its `synchronous_commit` holds for the commit that follows.
  rollback,
};

/// The state that a connection's session is meant to have: that which `on_connect` left.
struct Baseline {
  /// Statements that bring it back, and leave prepared statements and their plans alone.
  [[nodiscard]] std::string restore(After after) const;
  /// The statement that goes before `reset` after a handler. It fails if the transaction has ended.
  [[nodiscard]] std::string check_and_unlock() const;
  /// Fewer statements, for between two handlers of one transaction. They make `settings` too. Only
  /// the last is worth preparing, and `restore` must follow before the commit.
  [[nodiscard]] std::vector<std::string> restore_quickly(const LocalSettings& settings) const;

  Identity identity;
  std::string unlock;  ///< An expression that releases the other advisory locks.
  std::string reset;   ///< Statements for all else.
  /// The parts of `restore_quickly`: statements, and then function calls.
  std::vector<std::string> quick_statements{};
  std::string quick_calls{};
};

using Hook = std::function<void(pqxx::connection&)>;

/// Runs `on_connect`, if there is one, on a connection that `login` has just made.
Baseline take_baseline(pqxx::connection& connection, std::string_view login, bool behind_pooler,
                       const Hook& on_connect);

}  // namespace onceward::postgres
