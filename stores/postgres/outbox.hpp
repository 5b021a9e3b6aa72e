#pragma once

#include <memory>
#include <onceward/postgres_store.hpp>
#include <span>

#include "runtime/store/backend.hpp"
#include "runtime/store/delegation_backend.hpp"
#include "runtime/store/migration.hpp"
#include "stores/postgres/connection/pooled_connection.hpp"
#include "stores/postgres/connection/pqxx/values.hpp"

/// The parts of the PostgreSQL store.
namespace onceward::postgres {

std::span<const detail::Migration> migrations();

/// Where the outbox is, for writing statements about it.
struct Outbox {
  std::string schema_name;
  std::string schema;  ///< As an identifier.
  Migrate migrate = Migrate::never;
  const detail::Env* env = nullptr;

  /// An expression for the time in epoch milliseconds.
  [[nodiscard]] std::string now() const;
  /// The time that a test has set, if any.
  [[nodiscard]] std::optional<std::string> manual_ms() const;
  /// A statement that waits until no other transaction is changing the outbox's tables.
  [[nodiscard]] std::string lock_for_ddl() const;
  /// The advisory lock that each claim shares, so that `await_claims` can wait for them.
  [[nodiscard]] std::string claim_lock() const;
  /// An expression for whether the schema has a table or view. `name` is an SQL expression too.
  [[nodiscard]] std::string has_table(std::string_view name) const;
};

// backend.cpp
Store open(std::function<std::string()> url, Options options, detail::SharedEnv env);

// schema.cpp
/// Throws `InvalidInput` unless it is empty or can name a schema.
void check_schema_name(const std::string& schema);
/// Finds the schema, and checks or migrates it.
Outbox open_outbox(Pool& pool, const std::string& schema, Migrate migrate, const detail::Env& env);

// script.cpp
/// Statements that create and register a slice's receipts table. `qualifier` is empty, or a schema
/// and a dot.
std::string slice_sql(std::string_view slice, std::string_view qualifier);

// session.cpp
std::unique_ptr<detail::Session> begin_session(Pool& pool, const Outbox& outbox,
                                               const detail::SessionOptions& options);
std::unique_ptr<detail::Session> borrow_session(pqxx::transaction_base& transaction,
                                                const Outbox& outbox, detail::Errors errors);

// claim.cpp
detail::Claim claim(PooledConnection& pooled, const Outbox& outbox,
                    const detail::ClaimRequest& request);
bool route_keyed(PooledConnection& pooled, const Outbox& outbox, std::size_t payload_bytes);
std::vector<detail::ClaimedRow> appended(PooledConnection& pooled, const Outbox& outbox);

// settle.cpp
void settle(PooledConnection& pooled, const Outbox& outbox,
            std::span<const detail::Settlement> settlements);
/// The statements for those of the rows that were not processed, with their notices.
std::string end_leases_sql(const Outbox& outbox, std::span<const detail::Settlement> settlements);
/// As `DelegationBackend::fates_of`.
std::vector<detail::RowFate> fates_of(PooledConnection& pooled, const Outbox& outbox,
                                      std::span<const detail::RowRef> rows);
detail::Unrenewed renew(PooledConnection& pooled, const Outbox& outbox,
                        std::span<const detail::Renewal> renewals);

// rebuild.cpp
/// For `Session::reset_subscriber`.
std::string reset_sql(const Outbox& outbox, const detail::Recipient& recipient,
                      detail::Registry::Version version);

// retention.cpp
/// An expression for whether cleanup may delete a row of `outbox_events` once it is old enough.
std::string is_disposable(const Outbox& outbox);
detail::RetentionSettings read_retention(PooledConnection& pooled, const Outbox& outbox);
void change_retention(PooledConnection& pooled, const Outbox& outbox,
                      const std::function<void(detail::RetentionSettings&)>& change);
Cleaned clean(Pool& pool, const Outbox& outbox, const std::stop_token& stop);

}  // namespace onceward::postgres
