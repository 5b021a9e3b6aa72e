#pragma once

#include "runtime/transaction/store_core.hpp"

namespace onceward::sim {

/// Passes every call on to a store, but for those that a subclass takes.
class ForwardingBackend : public detail::Backend {
 public:
  explicit ForwardingBackend(const AnyStore& store)
      : Backend{detail::Access::core(store)->backend().shared_env()},
        core_{detail::Access::core(store)} {}

  [[nodiscard]] detail::Tuning tuning() const override { return inner().tuning(); }
  std::unique_ptr<detail::Session> begin(const detail::SessionOptions& options) override {
    return inner().begin(options);
  }
  std::unique_ptr<detail::Session> borrow(void* own, detail::Errors errors) override {
    return inner().borrow(own, errors);
  }
  detail::Claim claim(const detail::ClaimRequest& request) override {
    return inner().claim(request);
  }
  void settle(std::span<const detail::Settlement> all) override { inner().settle(all); }
  detail::Unrenewed renew(std::span<const detail::Renewal> all) override {
    return inner().renew(all);
  }
  Cleaned clean(const std::stop_token& stop) override { return inner().clean(stop); }
  void change_retention(const std::function<void(detail::RetentionSettings&)>& change) override {
    inner().change_retention(change);
  }
  Retention retention() override { return inner().retention(); }
  detail::FlowBackend& flow() override { return inner().flow(); }
  detail::OperationsBackend& operations() override { return inner().operations(); }
  detail::TimerBackend& timers() override { return inner().timers(); }
  detail::UpkeepBackend& upkeep() override { return inner().upkeep(); }
  std::vector<detail::ClaimedRow> appended() override { return inner().appended(); }
  void announce() override { inner().announce(); }
  void watch(const std::function<void()>& changed, const std::stop_token& stop) override {
    inner().watch(changed, stop);
  }

 protected:
  [[nodiscard]] Backend& inner() const { return core_->backend(); }

 private:
  std::shared_ptr<detail::StoreCore> core_;
};

/// The same for a session.
class ForwardingSession : public detail::Session {
 public:
  explicit ForwardingSession(std::unique_ptr<Session> session) : inner{std::move(session)} {}

  void* native() override { return inner->native(); }
  void run_user_sql(const std::string& sql,
                    std::span<const std::optional<std::string>> values) override {
    inner->run_user_sql(sql, values);
  }
  void end_handler() override { inner->end_handler(); }
  bool prepare_next_handler() override { return inner->prepare_next_handler(); }
  void insert(std::span<const detail::NewRow> rows) override { inner->insert(rows); }
  std::vector<Insertion> insert_if_absent(std::span<const detail::NewRow> rows) override {
    return inner->insert_if_absent(rows);
  }
  void bury(const detail::Settlement& death, std::string_view payload) override {
    inner->bury(death, payload);
  }
  void set_timers(std::span<const detail::NewRow> rows) override { inner->set_timers(rows); }
  bool cancel_timer(std::string_view name) override { return inner->cancel_timer(name); }
  void ensure_slice(std::string_view slice) override { inner->ensure_slice(slice); }
  std::vector<bool> add_receipts(detail::Consumer consumer,
                                 std::span<const std::string> keys) override {
    return inner->add_receipts(consumer, keys);
  }
  std::vector<std::optional<detail::Intent>> add_intents(
      std::string_view kind, std::string_view scope,
      std::span<const detail::NewIntent> intents) override {
    return inner->add_intents(kind, scope, intents);
  }
  void set_intent_result(detail::ScopedKey key, std::string_view result) override {
    inner->set_intent_result(key, result);
  }
  std::optional<Version> advance_version(detail::ScopedKey key, Version next,
                                         Advance rule) override {
    return inner->advance_version(key, next, rule);
  }
  std::vector<EventId> finish(std::span<const detail::RowRef> rows, Finish how) override {
    return inner->finish(rows, how);
  }
  void require_rows(std::span<const EventId> rows) override { inner->require_rows(rows); }
  void begin_dropping_appends() override { inner->begin_dropping_appends(); }
  void end_dropping_appends() override { inner->end_dropping_appends(); }
  void reset_subscriber(const detail::Recipient& recipient,
                        detail::Registry::Version version) override {
    inner->reset_subscriber(recipient, version);
  }
  void savepoint() override { inner->savepoint(); }
  void release_savepoint() override { inner->release_savepoint(); }
  void undo_savepoint() override { inner->undo_savepoint(); }
  void commit() override { inner->commit(); }
  [[noreturn]] void rethrow() override {
    inner->rethrow();
    throw;
  }

  std::unique_ptr<Session> inner;
};

}  // namespace onceward::sim
