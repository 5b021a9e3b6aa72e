#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <onceward/pending.hpp>
#include <onceward/store.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

/// The outbox in a Cloudflare D1 database, reached through Cloudflare's HTTP API.
namespace onceward::d1 {

namespace limits {
/// An event's payload, headers, tag and key together. The rest of D1's row of 2,000,000 bytes is
/// kept for its failures.
inline constexpr std::size_t event_bytes = 1'900'000;
inline constexpr std::size_t value_bytes = 2'000'000;
inline constexpr std::size_t sql_bytes = 100'000;
inline constexpr std::size_t parameters = 100;  ///< Of one statement.
}  // namespace limits

/// What a parameter stands for: UTF-8 text, a number, NULL, a BLOB or a time.
class Value {
 public:
  // NOLINTBEGIN(google-explicit-constructor): a list of values reads as it would in SQL.
  Value(std::nullopt_t /*null*/) {}
  Value(std::string text) : type_{Type::text}, text_{std::move(text)} {}
  Value(std::string_view text) : Value(std::string{text}) {}
  Value(const char* text) : Value(std::string{text}) {}
  Value(double number);
  template <std::integral Number>
  Value(Number number) : type_{Type::integer}, text_{std::to_string(number)} {}
  template <class T>
  Value(const std::optional<T>& value) : Value(value ? Value(*value) : Value(std::nullopt)) {}
  // NOLINTEND(google-explicit-constructor)

  /// It is sent as hex, so it can have half of `limits::value_bytes`.
  static Value blob(std::string_view bytes);

  /// D1's clock when the statement runs, plus `offset`, in epoch milliseconds.
  static Value now(Duration offset = {});

 private:
  friend class Statement;
  enum class Type : std::uint8_t { null, text, integer, real, blob, now };

  Type type_ = Type::null;
  std::string text_;
};

/// One SQL statement as the API takes it. The API has only text parameters, so `sql()` converts
/// each of the others where it is used.
class Statement {
 public:
  /// Binds `values` to `?` or `?N`. Throws `InvalidInput` if they do not match the parameters, or
  /// anything passes `limits`.
  explicit Statement(std::string_view sql, std::vector<Value> values = {});

  [[nodiscard]] const std::string& sql() const noexcept { return sql_; }
  [[nodiscard]] const std::vector<std::string>& params() const noexcept { return params_; }

 private:
  std::string sql_;
  std::vector<std::string> params_;
};

/// Statements that take effect together or not at all. Nothing runs until it is sent, so it offers
/// no way to read, and an error in a statement comes from the commit.
class Batch {
 public:
  void add(Statement statement) { statements_.push_back(std::move(statement)); }
  void add(std::string_view sql, std::vector<Value> values = {}) {
    add(Statement{sql, std::move(values)});
  }

  [[nodiscard]] const std::vector<Statement>& statements() const noexcept { return statements_; }

  /// The body of a request to the API's `/query`, for a client of your own.
  [[nodiscard]] std::string json() const;

 private:
  friend class BatchSession;

  std::vector<Statement> statements_;
};

/// The INSERT that appends `event`, for a batch of your own. It connects to nothing. With
/// `options.id`, a repeat fails the batch while the first row is kept; `Store::append` remembers
/// the id for as long as receipts. Throws `InvalidInput`, also for an operation id, which takes a
/// look at the database: pass such an event to `Store::append` with the batch.
Statement append_statement(const NewEvent& event);

template <TypedEvent E>
Statement append_statement(const E& event, AppendOptions options = {}) {
  return append_statement(encode(event, std::move(options)));
}

struct Driver {
  using Database = Batch;
  using OwnTransaction = Batch;
};

using Store = onceward::Store<Driver>;
using Transaction = onceward::Transaction<Driver>;
using Call = onceward::Call<Driver>;
using Pending = onceward::Pending<Driver>;

struct Options {
  Migrate migrate = Migrate::automatically;
  /// An API token that may edit D1. If empty, `CLOUDFLARE_API_TOKEN` in the environment.
  std::string token{};
  /// Ends in `/client/v4`. If empty, `CLOUDFLARE_API_BASE_URL`, and without that Cloudflare's.
  std::string base_url{};
  /// The most requests that this store makes in any five minutes; further ones wait. Cloudflare
  /// allows a user 1,200, so share that among your processes. At least 10.
  int requests_per_window = 1000;
  /// How long a call waits for its turn, or after a 429, before it throws `Unavailable`.
  Duration wait_timeout = std::chrono::minutes{6};
};

/// Throws `InvalidInput` unless `address` is `d1://ACCOUNT/DATABASE`, with the ids of both.
void validate_address(std::string_view address);

/// Opens the outbox at `d1://ACCOUNT/DATABASE`. Throws `InvalidInput` for a malformed address or
/// option, `StoreError` if the token or the database is refused, and `Unavailable`.
Store open(std::string_view address, const Options& options = {});

/// The SQL that takes a database from migration `from`, or 0 for a new one, to this release's, and
/// creates the slices' receipts tables. Run it with `wrangler d1 execute --file`. Throws
/// `InvalidInput`.
std::string migration_sql(int from = 0, const std::vector<std::string>& slices = {});

}  // namespace onceward::d1
