#pragma once

#include <array>

#include "stores/postgres/outbox.hpp"
#include "stores/postgres/session/transaction.hpp"

namespace onceward::postgres {

/// The triggers of `outbox_check_new_row` and `outbox_skip_change` heed these settings.
inline constexpr std::array begin_dropping{
    "SET LOCAL onceward.drops_appends = on",
    "SELECT set_config('onceward.own_role', current_setting('role'), true)"};

/// These write the receipt, or those of an array, unless they exist. The second gives the keys that
/// were new. All but the slice are SQL expressions.
std::string receipt_sql(const Outbox& outbox, std::string_view slice, std::string_view consumer,
                        std::string_view key);
std::string receipts_sql(const Outbox& outbox, std::string_view slice, std::string_view consumer,
                         std::string_view keys);

/// The statements of a session, on a transaction that someone else begins and ends.
class SqlSession : public detail::Session {
 public:
  explicit SqlSession(const Outbox& outbox) : outbox_{outbox} {}

  void run_user_sql(const std::string& sql,
                    std::span<const std::optional<std::string>> values) override;
  void insert(std::span<const detail::NewRow> rows) override;
  std::vector<Insertion> insert_if_absent(std::span<const detail::NewRow> rows) override;
  void bury(const detail::Settlement& death, std::string_view payload) override;
  void set_timers(std::span<const detail::NewRow> rows) override;
  bool cancel_timer(std::string_view name) override;
  void ensure_slice(std::string_view slice) override;
  std::vector<bool> add_receipts(detail::Consumer consumer,
                                 std::span<const std::string> keys) override;
  std::vector<std::optional<detail::Intent>> add_intents(
      std::string_view kind, std::string_view scope,
      std::span<const detail::NewIntent> intents) override;
  void set_intent_result(detail::ScopedKey key, std::string_view result) override;
  std::optional<Version> advance_version(detail::ScopedKey key, Version next,
                                         Advance rule) override;
  std::vector<EventId> finish(std::span<const detail::RowRef> rows, Finish how) override;
  void require_rows(std::span<const EventId> rows) override;
  void begin_dropping_appends() override;
  void end_dropping_appends() override;
  void reset_subscriber(const detail::Recipient& recipient,
                        detail::Registry::Version version) override;
  void savepoint() override;
  void release_savepoint() override;
  void undo_savepoint() override;

 protected:
  [[nodiscard]] const Outbox& outbox() const { return outbox_; }

  pqxx::result insert_one(pqxx::transaction_base& transaction, const detail::NewRow& row);
  /// It inserts one row, unless the receipt exists.
  std::string receipt_statement(detail::Consumer consumer, std::string_view key);

  /// As `PooledConnection::prepare`.
  virtual bool prepare(const std::string& /*name*/, const std::function<std::string()>& /*sql*/) {
    return false;
  }

  /// The same, but outside `run`, and only if no setting of the user's could get in the way.
  virtual bool prepare_first(const std::string& /*name*/,
                             const std::function<std::string()>& /*sql*/) {
    return false;
  }

  /// The transaction, ready for the user's statements.
  virtual pqxx::transaction_base& for_user() = 0;

  /// Makes Onceward's own calls, and throws their errors as `StoreError`.
  virtual pqxx::result run(const Calls& calls) = 0;
  virtual pqxx::result execute(const std::string& sql);
  /// The same, for a statement that needs no rights.
  virtual void control(const std::string& sql) { execute(sql); }

 private:
  template <class... Values>
  pqxx::result execute_with(const std::string& sql, const Values&... values);
  pqxx::result insert_many(std::span<const detail::NewRow> rows, std::string_view ending);
  bool has_receipts(std::string_view slice);

  const Outbox& outbox_;
};

}  // namespace onceward::postgres
