#pragma once

#include <functional>
#include <pqxx/pqxx>
#include <string>
#include <string_view>
#include <utility>

/// What differs between libpqxx 6.4, 7 and 8.
namespace onceward::postgres {

/// Parts of a result, which must outlive them.
#if PQXX_VERSION_MAJOR < 8
using ResultRow = pqxx::row;
using Field = pqxx::field;
#else
using ResultRow = pqxx::row_ref;
using Field = pqxx::field_ref;
#endif

/// Reads the text of one row's fields. NULL is empty.
#if PQXX_VERSION_MAJOR < 8
// Each field that libpqxx makes has a copy of the result, which costs more than reading it.
class Cells : pqxx::field {
 public:
  Cells(const pqxx::result& result, int row) : field{result[row][0]} {}

  std::string_view text(int column) {
    m_col = column;
    return {c_str(), size()};
  }
};
#else
class Cells {
 public:
  Cells(const pqxx::result& result, int row) : row_{result[row]} {}

  std::string_view text(int column) { return row_[column].view(); }

 private:
  ResultRow row_;
};
#endif

// Each version deprecates one of these calls, and the other version has nothing in its place.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

/// A silent reconnect would run the rest of a transaction outside it.
inline void forbid_reconnecting([[maybe_unused]] pqxx::connection& connection) {
#if PQXX_VERSION_MAJOR < 7
  connection.inhibit_reactivation(true);
#endif
}

inline void disconnect(pqxx::connection& connection) {
#if PQXX_VERSION_MAJOR < 7
  connection.disconnect();
#else
  connection.close();
#endif
}

#if PQXX_VERSION_MAJOR < 7
/// 6.4 rolls back the whole transaction at any error, which would leave savepoints with no use.
class WorkTransaction final : public pqxx::work {
 public:
  explicit WorkTransaction(pqxx::connection& connection)
      : namedclass{"transaction"}, pqxx::work{connection} {}

 private:
  pqxx::result do_exec(const char* sql) override { return direct_exec(sql); }
};
#else
using WorkTransaction = pqxx::work;
#endif

/// 6.4 would put it off until `exec_prepared`, and so an EXECUTE would not find the statement.
inline void prepare_now(pqxx::connection& connection, const std::string& name,
                        const std::string& sql) {
  connection.prepare(name, sql);
#if PQXX_VERSION_MAJOR < 7
  connection.prepare_now(name);
#endif
}

template <class... Values>
pqxx::result exec_params(pqxx::transaction_base& transaction, const std::string& sql,
                         const Values&... values) {
  return transaction.exec_params(sql, values...);
}

template <class... Values>
pqxx::result exec_prepared(pqxx::transaction_base& transaction, const std::string& name,
                           const Values&... values) {
  return transaction.exec_prepared(name, values...);
}

/// Listens on a channel for as long as it lives.
class Listening final : pqxx::notification_receiver {
 public:
  Listening(pqxx::connection& connection, const std::string& name,
            std::function<void(std::string_view payload)> heard)
      : notification_receiver{connection, name}, heard_{std::move(heard)} {}

 private:
  void operator()(const std::string& payload, int /*sender*/) override { heard_(payload); }

  std::function<void(std::string_view)> heard_;
};

#pragma GCC diagnostic pop

}  // namespace onceward::postgres
