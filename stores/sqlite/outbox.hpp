#pragma once

#include <memory>
#include <onceward/sqlite_store.hpp>
#include <span>

#include "runtime/store/backend.hpp"
#include "stores/sqlite/connection/writer.hpp"

/// The parts of the SQLite store.
namespace onceward::sqlite {

// backend.cpp
Store open(const std::filesystem::path& file, Options options, detail::SharedEnv env);

// session.cpp
std::unique_ptr<detail::Session> begin_session(Writer& writer, Migrate migrate,
                                               const detail::Env& env,
                                               const std::stop_token& abort);
std::unique_ptr<detail::Session> borrow_session(SQLite::Database& db, Migrate migrate,
                                                const detail::Env& env, detail::Errors errors);

// claim.cpp
detail::Claim claim(Statements& sql, const detail::ClaimRequest& request, const detail::Env& env);

// settle.cpp
void settle(Statements& sql, std::span<const detail::Settlement> settlements, Timestamp now);
std::vector<detail::RowRef> renew(Statements& sql, std::span<const detail::Renewal> renewals,
                                  Timestamp now);
/// As `Session::finish`.
std::vector<EventId> finish(Statements& sql, std::vector<detail::RowRef> rows,
                            detail::Session::Finish how, Timestamp now);

}  // namespace onceward::sqlite
