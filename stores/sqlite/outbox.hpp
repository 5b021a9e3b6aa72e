#pragma once

#include <memory>
#include <span>

#include "runtime/backend.hpp"
#include "runtime/census.hpp"
#include "runtime/migration.hpp"
#include "stores/sqlite/connection.hpp"

/// The parts of the SQLite store.
namespace onceward::sqlite {

std::span<const detail::Migration> migrations();

/// SQLite's clock is the process's.
Timestamp now(const detail::Instruments& instruments);

// script.cpp
/// Statements that create and register a slice's receipts table.
std::string slice_sql(std::string_view slice);

// session.cpp
std::unique_ptr<detail::Session> begin_session(Writer& writer, Migrate migrate,
                                               const detail::Instruments& instruments,
                                               const std::stop_token& abort);
std::unique_ptr<detail::Session> borrow_session(SQLite::Database& db,
                                                const detail::Instruments& instruments);

// claim.cpp
/// By subscriber.
std::vector<detail::Census::Subscription> read_subscriptions(Statements& sql);
detail::Claim claim(Statements& sql, const detail::ClaimRequest& request, Timestamp now);

// settle.cpp
void settle(Statements& sql, std::span<const detail::Settlement> settlements, Timestamp now);
/// False if the fence is stale.
bool finish(Statements& sql, const detail::RowRef& row, detail::Session::Finish how, Timestamp now);

// retention.cpp
detail::RetentionSettings read_retention(Statements& sql);
void write_retention(Statements& sql, const detail::RetentionSettings& settings);
Cleaned clean(Writer& writer, const detail::Instruments& instruments, const std::stop_token& stop);

}  // namespace onceward::sqlite
