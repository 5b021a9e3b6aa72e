#include "stores/postgres/connection/pqxx/errors.hpp"

#include <algorithm>
#include <initializer_list>

#include "runtime/store/backend.hpp"
#include "stores/postgres/connection/pqxx/versions.hpp"

namespace onceward::postgres {
namespace {

bool mentions(std::string_view text, std::initializer_list<std::string_view> phrases) {
  return std::ranges::any_of(phrases, [&](std::string_view phrase) {
    return text.find(phrase) != std::string_view::npos;
  });
}

bool refuses_login(std::string_view cause) {
  // libpq says the same of a missing file of its own, but with no severity.
  const bool unknown_name = mentions(cause, {"FATAL"}) && mentions(cause, {"does not exist"});
  // The last is what a PgBouncer that checks no logins says of an unknown database.
  return unknown_name ||
         mentions(cause,
                  {"authentication failed", "no password supplied", "pg_hba.conf",
                   "not permitted to log in", "permission denied for database", "no such database",
                   "no such user", "login rejected", "bouncer config error"});
}

/// Why the server closed the connection, or empty if it did not say.
std::string farewell_in(const std::exception& error, std::string_view hidden) {
  constexpr std::string_view severity = "FATAL:  ";
  const std::string_view text = hidden.empty() ? error.what() : hidden;
  const std::size_t at = text.find(severity);
  if (at == std::string_view::npos) return {};
  const std::string_view words = text.substr(at + severity.size());
  return std::string{words.substr(0, words.find('\n'))};
}

[[noreturn]] void refuse_lost_connection(Author author, const std::exception& error,
                                         std::string_view hidden) {
  const std::string farewell = farewell_in(error, hidden);
  if (farewell.empty()) throw Unavailable{first_line(error)};
  // The same work would meet the same limit again, so this is no outage.
  if (author == Author::user &&
      mentions(farewell, {"due to transaction timeout", "idle-in-transaction timeout"})) {
    throw StoreError{"PostgreSQL: " + farewell + "; shorten the transaction, or raise that limit"};
  }
  throw Unavailable{"PostgreSQL: " + farewell};
}

}  // namespace

std::string first_line(const std::exception& error) {
  std::string_view text = error.what();
  // libpqxx 6.4 puts this in place of libpq's words.
  if (text.starts_with("Could not obtain client encoding"))
    text = "the connection was lost or timed out";
  // libpqxx 8 puts the name of a prepared statement first, in quotes that a log would hide.
  if (text.starts_with("Failure during '")) text.remove_prefix(text.find("': ") + 3);
  if (text.starts_with("ERROR:  ")) text.remove_prefix(std::string_view{"ERROR:  "}.size());
  return "PostgreSQL: " + std::string{text.substr(0, text.find('\n'))};
}

void refuse_unknown_commit(const std::exception& error, std::string_view hidden) {
  const std::string farewell = farewell_in(error, hidden);
  throw CommitUnknown{"the connection to PostgreSQL was lost during COMMIT" +
                      (farewell.empty() ? "" : " (" + farewell + ")") +
                      ", so the outcome is unknown; look for the change before you repeat it"};
}

// libpq gives no SQLSTATE for a connection that failed, so only its words can tell. Servers and
// poolers have many ways to say "not now", so what is not known to be final counts as an outage.
void refuse_connection(const std::exception& error) {
  const std::string_view cause = error.what();
  const std::string line = first_line(error);
  if (cause.starts_with("invalid ")) throw InvalidInput{line + "; correct that in the URL"};
  if (refuses_login(cause)) throw LoginRefused{line};
  if (mentions(cause, {"too many", "connection slots", "no more connections"})) {
    throw Unavailable{line +
                      "; raise its limit on connections, or lower its clients' max_connections"};
  }
  throw Unavailable{line + "; check that the server is running there and accepts writes"};
}

void translate(Author author, bool connected, std::string_view hidden) {
  const bool own = author == Author::onceward;
  try {
    throw;
  } catch (const pqxx::in_doubt_error& error) {
    if (!own) throw;
    refuse_unknown_commit(error, hidden);
  } catch (const pqxx::transaction_rollback& error) {
    throw Contention{first_line(error)};
  } catch (const pqxx::usage_error& error) {
    if (!own) throw;
    throw StoreError{first_line(error) +
                     "; do not commit or abort a transaction that Onceward supplies"};
  } catch (const pqxx::failure& error) {
    if (!connected) refuse_lost_connection(author, error, hidden);
    const auto* const sql_error = dynamic_cast<const pqxx::sql_error*>(&error);
    const std::string state{sql_error != nullptr ? sql_error->sqlstate() : ""};
    // Out of resources, an I/O error, a connection that failed, or a shutdown.
    const bool server_trouble = state.starts_with("53") || state.starts_with("58") ||
                                state.starts_with("08") || state.starts_with("57P");
    // 53100 is a full disk.
    if (state == read_only_state || state == "53100" || (own && server_trouble)) {
      throw Unavailable{first_line(error)};
    }
    // A lock timeout, or a statement timeout.
    if (state == "55P03" || (own && (state == "57014" || state == deallocated_state)))
      throw Contention{first_line(error)};
    if (!own) throw;
    const auto names = [&](std::string_view setting) { return mentions(error.what(), {setting}); };
    if (state == "OW001" || (state == "42704" && names(taken_over)))
      throw StaleFence{first_line(error)};
    if (state == "25P01" || names(ended_early)) detail::refuse_ended_early();
    if (state == "25P02") {
      throw StoreError{
          "an SQL error was caught inside the transaction, so PostgreSQL has rolled it back; let "
          "the error pass, or catch it outside a nested transact"};
    }
    throw StoreError{first_line(error)};
  }
}

}  // namespace onceward::postgres
