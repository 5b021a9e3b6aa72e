#include <spdlog/fmt/fmt.h>

#include "stores/postgres/session/sql_batch.hpp"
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
      : SqlSession{outbox}, transaction_{pool, options}, subscriber_{options.subscriber} {
    const auto sql = [&] {
      return fmt::format(finish_prepared, outbox.schema, outbox.now(), taken_over);
    };
    prepared_finish_ = options.abort.stop_possible() && !outbox.manual_ms() &&
                       prepare_first("onceward_finish", sql);
  }

  void* native() override { return &for_user(); }

  void end_handler() override { transaction_.end_handler(); }

  bool prepare_next_handler() override {
    is_shared_ = true;
    return savepoints_made_ < most_savepoints && transaction_.prepare_next_handler();
  }

  void run_handlers_sql(std::span<const std::vector<UserSql>> events) override {
    if (events.size() == 1) return Session::run_handlers_sql(events);
    run_sql_batch(transaction_, subscriber_, events);
  }

  std::vector<bool> add_receipts(Consumer consumer, std::span<const std::string> keys) override {
    if (!begun_with_) return SqlSession::add_receipts(consumer, keys);
    if (keys.size() != 1 || keys.front() != begun_with_->key) refuse_other_receipt();
    return {std::exchange(begun_with_, {})->is_new};
  }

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
    if (savepoints_ == 0) transaction_.end_sharing();
    if (rows.size() == 1 && how == Finish::processed && savepoints_ == 0 && !settles_) {
      settles_ = rows.front();
    } else {
      SqlSession::must_finish(rows, how);
    }
  }

  // Those of a follower travel with other statements. Each has a name of its own, so that none is
  // undone in the place of one whose statement was never reached.
  void savepoint() override {
    if (is_shared_ && savepoints_ == 0) {
      follower_ = savepoints_made_;
      transaction_.defer(fmt::format("SAVEPOINT onceward_{};", follower_));
    } else {
      SqlSession::savepoint();
    }
    ++savepoints_;
    ++savepoints_made_;
  }

  void release_savepoint() override {
    if (!is_in_follower()) {
      SqlSession::release_savepoint();
    } else if (const std::string release = fmt::format("RELEASE onceward_{};", follower_);
               transaction_.is_sound()) {
      transaction_.defer(release);
    } else {
      control(release);
    }
    --savepoints_;
  }

  void undo_savepoint() override {
    if (is_in_follower()) {
      follower_has_failed_ = transaction_.has_failed();
      control(fmt::format("ROLLBACK TO onceward_{0}; RELEASE onceward_{0}", follower_));
    } else {
      SqlSession::undo_savepoint();
    }
    --savepoints_;
  }

  void commit() override {
    if (begun_with_) refuse_other_receipt();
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

  bool commit_and_begin(const std::optional<Receipt>& receipt) override {
    if (begun_with_ || !settles_ || !transaction_.pooled().may_be_kept()) {
      return Session::commit_and_begin(receipt);
    }
    const RowRef row = *std::exchange(settles_, {});
    const std::string first = receipt ? receipt_statement(receipt->consumer, receipt->key) : "";
    try {
      const pqxx::result begun = transaction_.commit_and_begin(finish_statement(row), first);
      if (receipt) begun_with_ = {receipt->key, begun.affected_rows() > 0};
      return true;
    } catch (const StaleFence&) {
      throw TakenOver{{row.id}};
    } catch (const CommitUnknown&) {
      throw;
    } catch (const StoreError&) {
      if (!is_processed(row)) throw;
      return false;
    }
  }

  // The handler may have hidden a lock's timeout behind an error of its own.
  [[noreturn]] void rethrow() override {
    if (std::exchange(follower_has_failed_, false)) {
      throw Contention{"a statement has failed in a shared commit"};
    }
    transaction_.pooled().rethrow(Author::user);
  }

 private:
  struct BegunReceipt {
    std::string key;
    bool is_new = false;
  };

  // Its receipt would be committed with no effect.
  [[noreturn]] static void refuse_other_receipt() {
    throw StoreError{"the transaction was begun for another event"};
  }

  [[nodiscard]] bool is_in_follower() const { return is_shared_ && savepoints_ == 1; }

  /// After an error, which may have come before the COMMIT or after it.
  bool is_processed(const RowRef& row) {
    try {
      transaction_.roll_back();
      return fates_of(transaction_.pooled(), outbox(), {&row, 1}).front() == RowFate::processed;
    } catch (const StoreError& error) {
      refuse_unknown_commit(error, {});
    }
  }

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
    const bool can = transaction_.untouched() || transaction_.pooled().has_prepared(name) ||
                     (is_shared_ && !transaction_.is_in_handler());
    return can && transaction_.pooled().run([&] { return prepare(name, sql); });
  }

  [[nodiscard]] std::string finish_statement(const RowRef& row) const {
    const auto fence = static_cast<std::int64_t>(row.fence);
    if (prepared_finish_) return fmt::format(execute_finish, row.id.str(), fence);
    return fmt::format(finish_row, set_local({LazyTransaction::mark}), outbox().schema,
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
  std::optional<RowRef> settles_;           ///< The row to settle in the round trip of the commit.
  std::optional<BegunReceipt> begun_with_;  ///< Until the caller has added it.
  std::string_view subscriber_;
  int savepoints_ = 0;  ///< Those that are open.
  int savepoints_made_ = 0;
  bool prepared_finish_ = false;

  bool is_shared_ = false;  ///< From now on, each outermost savepoint is that of a follower.
  int follower_ = 0;
  bool follower_has_failed_ = false;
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
