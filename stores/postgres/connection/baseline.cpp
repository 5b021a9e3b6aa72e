#include "stores/postgres/connection/baseline.hpp"

#include <spdlog/fmt/fmt.h>

#include <array>
#include <cctype>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <set>

#include "runtime/base/text/text.hpp"
#include "runtime/store/backend.hpp"
#include "stores/postgres/connection/pqxx/errors.hpp"
#include "stores/postgres/connection/pqxx/values.hpp"

namespace onceward::postgres {
namespace {

// Fails with `ended_early` if the handler has ended the transaction, and the setting with it.
constexpr std::string_view guard_open = R"(
  current_setting(CASE current_setting('onceward.effect', true) WHEN 'on' THEN 'role' ELSE '{}' END),)";

constexpr std::string_view keeping_durability = R"(
  DECLARE kept text := current_setting('synchronous_commit');
  BEGIN EXECUTE {}; PERFORM set_config('synchronous_commit', kept, true); END)";

// Each of these two ends in a WHERE clause, to which its users add conditions.
constexpr std::string_view temporary_objects = R"(
  FROM pg_depend WHERE refclassid = 'pg_namespace'::regclass AND refobjid = pg_my_temp_schema())";
constexpr std::string_view advisory_locks = R"(
  FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid())";

// The statements that make the session's settings again. SET is quickest, but would take a list
// such as `search_path` as one name, so strings go through `set_config`.
constexpr std::string_view read_session = R"(
  SELECT session_user, current_setting('role'),
    string_agg(format('SET %s = %L;', name, setting), '') FILTER (WHERE vartype <> 'string'),
    string_agg(format(', set_config(%L, %L, false)', name, setting), '') FILTER (WHERE vartype = 'string'),
    (SELECT array_agg(objid) {}),
    (SELECT array_agg(concat_ws(' ', classid, objid, objsubid)) {}),
    string_agg(format(', set_config(%L, %L, true)', name, setting), '')
  FROM pg_settings WHERE source = 'session' AND NOT starts_with(name, 'transaction_')
    AND (lower(name) = ANY ({}::text[]) OR {}))";

// Behind a pooler, the session may hold what another client has left.
constexpr std::string_view read_leftovers = R"(
  SELECT session_user, current_setting('role'), coalesce(array_agg(name || '=' || setting), '{}')
  FROM pg_settings WHERE source = 'session')";

/// Kept even if `on_connect` does not name them. A pooler sets these for each of its clients.
constexpr std::string_view client_settings =
    "application_name client_encoding datestyle standard_conforming_strings timezone";

constexpr std::string_view read_custom = R"(
  SELECT format(', set_config(%L, %L, false)', name, current_setting(name, true))
  FROM (SELECT unnest({}::text[]) EXCEPT SELECT lower(name) FROM pg_settings) AS custom (name)
  WHERE current_setting(name, true) IS NOT NULL)";

constexpr std::string_view functions_that_set = R"(
  SELECT prosrc || coalesce(pg_get_function_sqlbody(oid), '') FROM pg_proc
  WHERE pronamespace <> 'pg_catalog'::regnamespace
    AND (prosqlbody IS NOT NULL OR prosrc ~* 'set_config|set[[:space:]]'))";

constexpr std::array to_login{"RESET SESSION AUTHORIZATION", "SET ROLE NONE"};

// Drops the temporary objects, except those in {1}, which `on_connect` made.
constexpr std::string_view drop_other_temporary = R"(
  DO $$ DECLARE statement text; BEGIN
    FOREACH statement IN ARRAY ARRAY(
      SELECT (SELECT format('DROP %s IF EXISTS %s CASCADE', type, identity)
              FROM pg_identify_object(classid, objid, 0)) {0} AND objid <> ALL ({1}::oid[]))
    LOOP EXECUTE statement; END LOOP;
  END $$)";

// A lock may have been taken several times. Asking for one more release than that gives a warning.
constexpr std::string_view release_other_locks = R"(
  DO $$ DECLARE held record; BEGIN
    SET LOCAL client_min_messages = error;
    FOR held IN SELECT classid::bigint << 32 | objid::bigint AS key, classid::integer AS high,
                       objid::integer AS low, objsubid = 1 AS whole, mode = 'ShareLock' AS shared
                {0} AND concat_ws(' ', classid, objid, objsubid) <> ALL ({1}::text[])
    LOOP
      WHILE CASE WHEN held.whole AND held.shared THEN pg_advisory_unlock_shared(held.key)
                 WHEN held.whole THEN pg_advisory_unlock(held.key)
                 WHEN held.shared THEN pg_advisory_unlock_shared(held.high, held.low)
                 ELSE pg_advisory_unlock(held.high, held.low) END
      LOOP END LOOP;
    END LOOP;
  END $$)";

/// Keeps all that a connection sends and receives while it lives.
class Transcript {
 public:
  explicit Transcript(pqxx::connection& connection)
      : connection_{&connection}, stream_{open_memstream(&text_, &size_)} {
    if (stream_ == nullptr) throw std::bad_alloc{};
    connection.trace(stream_);
  }
  Transcript(const Transcript&) = delete;
  Transcript& operator=(const Transcript&) = delete;
  ~Transcript() {
    connection_->trace(nullptr);
    std::fclose(stream_);
    std::free(text_);
  }

  std::string text() {
    std::fflush(stream_);
    return {text_, size_};
  }

 private:
  pqxx::connection* connection_;
  char* text_ = nullptr;
  std::size_t size_ = 0;
  std::FILE* stream_;
};

using Words = std::set<std::string>;

/// In lower case. A word may have dots, as a custom setting's name must.
Words words_of(std::string_view text) {
  Words words;
  std::string word;
  const auto end_word = [&] {
    if (detail::is_utf8(word)) words.insert(word);
    word.clear();
  };
  for (const unsigned char byte : text) {
    if (std::isalnum(byte) != 0 || byte == '_' || byte == '.' || byte >= 0x80) {
      word += static_cast<char>(std::tolower(byte));
    } else if (byte != '"') {
      end_word();
    }
  }
  end_word();
  return words;
}

Array array_of(const Words& words, std::string_view containing = "") {
  Array array;
  for (const std::string& word : words) {
    if (word.find(containing) != std::string::npos) array.add(word);
  }
  return array;
}

// PostgreSQL lists custom settings nowhere, and can only be asked for one by name. So the names are
// taken from the hook's statements, and from the functions that those may have called.
Words run_hook(pqxx::connection& connection, const Hook& on_connect) {
  std::string text;
  try {
    Transcript transcript{connection};
    on_connect(connection);
    text = transcript.text();
  } catch (const std::exception& error) {
    detail::refuse_failed_hook("on_connect", error);
  }
  for (const auto& row : pqxx::nontransaction{connection}.exec(std::string{functions_that_set})) {
    (text += ' ') += text_of(row[0]);
  }
  return words_of(text);
}

/// A `set_config` call, after a comma, for each of these custom settings that RESET ALL changes.
std::string custom_settings(pqxx::connection& connection, const Array& names) {
  const std::string select = fmt::format(read_custom, names.literal());
  pqxx::work never_committed{connection};
  std::set<std::string> calls;
  for (const auto& row : never_committed.exec(select)) calls.emplace(text_of(row[0]));
  for (const auto& row : never_committed.exec("RESET ALL;" + select)) calls.erase(row[0].c_str());
  return std::accumulate(calls.begin(), calls.end(), std::string{});
}

// It is prepared where it can be: the values may be secrets, and the server logs the text of each
// statement that fails.
std::string statement_for(const std::string& calls, pqxx::connection& connection,
                          bool behind_pooler) {
  if (calls.empty()) return "";
  std::string select = fmt::format("SELECT {};", calls.substr(1));
  if (behind_pooler) return select;
  prepare_now(connection, "onceward_settings", select);
  return "EXECUTE onceward_settings;";
}

std::string local_call(std::string_view name, std::string_view value) {
  return fmt::format(", set_config('{}', {}, true)", name, literal(value));
}

std::string calls_to_assume(const Identity& identity) {
  return local_call("session_authorization", identity.user) + local_call("role", identity.role);
}

}  // namespace

Identity Identity::of(const pqxx::result& result) {
  return {std::string{text_of(result[0][0])}, std::string{text_of(result[0][1])}};
}

std::string Identity::assume() const {
  return fmt::format("SET LOCAL SESSION AUTHORIZATION {}; SET LOCAL ROLE {};", identifier(user),
                     identifier(role));
}

std::string set_local(const LocalSettings& settings) {
  std::string statements;
  for (const auto& [name, value] : settings) {
    statements += fmt::format("SET LOCAL {} = {};", name, value);
  }
  return statements;
}

std::vector<std::string> Baseline::restore_quickly(const LocalSettings& settings) const {
  std::string calls = quick_calls;
  for (const auto& [name, value] : settings) calls += local_call(name, value);
  std::vector<std::string> statements = quick_statements;
  // It gives no row, which would only have to be sent.
  statements.push_back(fmt::format("SELECT WHERE ARRAY[{}] IS NULL", calls));
  return statements;
}

std::string Baseline::check_and_unlock() const {
  return fmt::format("SELECT {} {}", fmt::format(guard_open, ended_early), unlock);
}

std::string Baseline::restore(After after) const {
  std::string statements = fmt::format(
      "{}; {}", after == After::handler ? check_and_unlock() : "SELECT " + unlock, reset);
  if (after != After::application) return statements;
  return "DO " + literal(fmt::format(keeping_durability, literal(statements))) + ';';
}

Baseline take_baseline(pqxx::connection& connection, std::string_view login, bool behind_pooler,
                       const Hook& on_connect) {
  const auto read = [&](const std::string& sql) {
    return pqxx::nontransaction{connection}.exec(sql);
  };
  const pqxx::result before = on_connect ? read(std::string{read_leftovers}) : pqxx::result{};
  Words named = on_connect ? run_hook(connection, on_connect) : Words{};
  std::string calls = on_connect ? custom_settings(connection, array_of(named, ".")) : "";
  named.merge(words_of(client_settings));
  if (!behind_pooler) named.insert("client_connection_check_interval");
  const std::string changed = on_connect ? fmt::format("name || '=' || setting <> ALL ({}::text[])",
                                                       literal(text_of(before[0][2])))
                                         : "false";
  const pqxx::result session = read(fmt::format(read_session, temporary_objects, advisory_locks,
                                                array_of(named).literal(), changed));
  Identity identity = Identity::of(session);
  const bool chosen = on_connect && (identity != Identity::of(before) || named.contains("role") ||
                                     named.contains("authorization"));
  if (behind_pooler && !chosen) identity = {std::string{login}, "none"};
  // Without a hook, these can only be what another client of a pooler has left.
  const std::string_view temporary = on_connect ? text_of(session[0][4]) : "";
  const std::string_view locks = on_connect ? text_of(session[0][5]) : "";

  std::vector<std::string> drops{
      "CLOSE ALL", temporary.empty()
                       ? "DISCARD TEMP"
                       : fmt::format(drop_other_temporary, temporary_objects, literal(temporary))};
  if (!locks.empty())
    drops.push_back(fmt::format(release_other_locks, advisory_locks, literal(locks)));
  const std::string unlock = locks.empty() ? "pg_advisory_unlock_all()" : "NULL";
  const Identity logins{std::string{login}, "none"};
  // The role comes last, as it may lack the right to make the settings.
  Baseline baseline{
      .identity = identity,
      .unlock = unlock,
      .reset = fmt::format(
          "{}; UNLISTEN *; {}; RESET ALL; {} {}", fmt::join(to_login, "; "), fmt::join(drops, "; "),
          text_of(session[0][2]),
          statement_for(calls + std::string{text_of(session[0][3])}, connection, behind_pooler)),
      .quick_statements = drops,
      .quick_calls = unlock + "::text" + calls_to_assume(logins) + calls +
                     std::string{text_of(session[0][6])} +
                     (identity == logins ? "" : calls_to_assume(identity))};
  // Not every role may drop the objects one by one.
  if (!temporary.empty())
    baseline.quick_statements.insert(baseline.quick_statements.begin(), to_login.begin(),
                                     to_login.end());
  baseline.quick_statements.emplace_back("RESET ALL");
  const auto& [user, role] = baseline.identity;
  if (user != login)
    baseline.reset += fmt::format("SET SESSION AUTHORIZATION {};", identifier(user));
  if (user != login || role != "none")
    baseline.reset += fmt::format("SET ROLE {};", identifier(role));
  return baseline;
}

}  // namespace onceward::postgres
