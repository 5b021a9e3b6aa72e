#include <spdlog/fmt/fmt.h>

#include "stores/postgres/session/sql_session.hpp"

namespace onceward::postgres {
namespace {

using namespace detail;

constexpr std::string_view finish_row = "{} CALL {}.outbox_finish_one({}, '{}', {})";

// Does what `outbox_finish_one` does, but is quicker where statements can be prepared. On a stale
// fence it fails with `taken_over`.
constexpr std::string_view finish_prepared = R"(
  WITH done AS (
    UPDATE {}.outbox_events SET processed_at = {}, claimed_until = NULL
    WHERE id = $1 AND fence = $2 AND claimed_until IS NOT NULL RETURNING id)
  SELECT current_setting(CASE WHEN EXISTS (SELECT FROM done) THEN 'role' ELSE '{}' END))";
constexpr std::string_view execute_finish =
    "SET LOCAL enable_seqscan = off; EXECUTE onceward_finish ('{}', {})";

class OwnedSession final : public SqlSession {
 public:
  OwnedSession(Pool& pool, const Outbox& outbox, const SessionOptions& options)
      : SqlSession{outbox}, transaction_{pool, options} {
    const auto sql = [&] {
      return fmt::format(finish_prepared, outbox.schema, outbox.now(), taken_over);
    };
    prepared_finish_ = options.abort.stop_possible() && !outbox.manual_ms() &&
                       prepare_first("onceward_finish", sql);
  }

  void* native() override { return &for_user(); }

  void end_handler() override { transaction_.end_handler(); }
  bool prepare_next_handler() override { return transaction_.prepare_next_handler(); }

  // A first single row is held back. If nothing follows it, its INSERT is the whole transaction,
  // and takes one round trip.
  void insert(std::span<const NewRow> rows) override {
    if (rows.size() == 1 && transaction_.untouched() && !held_) {
      held_.emplace(rows.front().id, *rows.front().event);
    } else {
      SqlSession::insert(rows);
    }
  }

  void must_finish(std::span<const RowRef> rows, Finish how) override {
    if (rows.size() == 1 && how == Finish::processed && savepoints_ == 0 && !settles_) {
      settles_ = rows.front();
    } else {
      SqlSession::must_finish(rows, how);
    }
  }

  void savepoint() override {
    SqlSession::savepoint();
    ++savepoints_;
  }

  void release_savepoint() override {
    SqlSession::release_savepoint();
    --savepoints_;
  }

  void undo_savepoint() override {
    SqlSession::undo_savepoint();
    --savepoints_;
  }

  void commit() override {
    if (held_ && transaction_.untouched() && !settles_) {
      transaction_.commit_alone([&](pqxx::transaction_base& on) { return insert_one(on, held()); });
      return;
    }
    insert_held();
    try {
      // PostgreSQL turns COMMIT into ROLLBACK after a swallowed error. Any statement before the
      // COMMIT makes that throw.
      transaction_.commit_after(settles_ ? finish_statement(*settles_) : "SAVEPOINT onceward");
    } catch (const StaleFence&) {
      throw TakenOver{{settles_.value().id}};
    }
  }

  [[noreturn]] void rethrow() override { transaction_.pooled().rethrow(Author::user); }

 private:
  pqxx::work& for_user() override {
    insert_held();
    return transaction_.work();
  }

  pqxx::result run(const Calls& calls) override {
    insert_held();
    return transaction_.run(calls);
  }

  pqxx::result execute(const std::string& sql) override {
    insert_held();
    return transaction_.execute(sql);
  }

  void control(const std::string& sql) override {
    insert_held();
    transaction_.control(sql);
  }

  bool prepare(const std::string& name, const std::function<std::string()>& sql) override {
    return transaction_.pooled().prepare(name, sql);
  }

  bool prepare_first(const std::string& name, const std::function<std::string()>& sql) override {
    return transaction_.untouched() &&
           transaction_.pooled().run([&] { return prepare(name, sql); });
  }

  [[nodiscard]] std::string finish_statement(const RowRef& row) const {
    const auto fence = static_cast<std::int64_t>(row.fence);
    if (prepared_finish_) return fmt::format(execute_finish, row.id.str(), fence);
    return fmt::format(finish_row, LazyTransaction::mark, outbox().schema,
                       outbox().manual_ms().value_or("NULL"), row.id.str(), fence);
  }

  [[nodiscard]] NewRow held() const { return {held_->first, &held_->second}; }

  void insert_held() {
    if (!held_) return;
    transaction_.run([&](pqxx::transaction_base& on) { return insert_one(on, held()); });
    held_.reset();
  }

  LazyTransaction transaction_;
  std::optional<std::pair<EventId, NewEvent>> held_;
  std::optional<RowRef> settles_;  ///< The row to settle in the round trip of the commit.
  int savepoints_ = 0;
  bool prepared_finish_ = false;
};

class BorrowedSession final : public SqlSession {
 public:
  BorrowedSession(pqxx::transaction_base& transaction, const Outbox& outbox, Errors errors)
      : SqlSession{outbox}, transaction_{transaction}, errors_{errors} {
    if (dynamic_cast<pqxx::dbtransaction*>(&transaction) == nullptr)
      refuse_append_outside_transaction();
  }

  void* native() override { return &transaction_; }
  void commit() override {}
  [[noreturn]] void rethrow() override { translate(Author::user, transaction_.conn().is_open()); }

 private:
  pqxx::transaction_base& for_user() override { return transaction_; }

  pqxx::result run(const Calls& calls) override {
    try {
      return calls(transaction_);
    } catch (const pqxx::usage_error&) {
      refuse_append_outside_transaction();
    } catch (...) {
      if (errors_ == Errors::drivers) throw;
      translate(Author::onceward, transaction_.conn().is_open());
    }
  }

  pqxx::transaction_base& transaction_;
  Errors errors_;
};

}  // namespace

std::unique_ptr<Session> begin_session(Pool& pool, const Outbox& outbox,
                                       const SessionOptions& options) {
  return std::make_unique<OwnedSession>(pool, outbox, options);
}

std::unique_ptr<Session> borrow_session(pqxx::transaction_base& transaction, const Outbox& outbox,
                                        Errors errors) {
  return std::make_unique<BorrowedSession>(transaction, outbox, errors);
}

}  // namespace onceward::postgres
