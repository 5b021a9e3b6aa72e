// Onceward's tools inside a transaction that the application has begun, and will end.

#include <onceward/store.hpp>

#include "runtime/transaction/transaction_core.hpp"

namespace onceward {

class detail::Joining {
 public:
  Joining(std::shared_ptr<StoreCore> core, void* own, void* database)
      : core_{std::move(core)},
        session_{core_->backend().borrow(own, Errors::drivers)},
        transaction_{*core_, *session_, database} {}

  TransactionCore& transaction() { return transaction_; }

 private:
  std::shared_ptr<StoreCore> core_;
  std::unique_ptr<Session> session_;
  TransactionCore transaction_;
};

detail::TransactionCore& detail::transaction_of(Joining& joining) { return joining.transaction(); }

void detail::note_committed(Joining& joining) { joining.transaction().committed(); }

std::shared_ptr<detail::Joining> AnyStore::join_on(void* own, void* database) const {
  return std::make_shared<detail::Joining>(core_, own, database);
}

EventId AnyStore::append_on(void* native, const NewEvent& event) const {
  const auto session = core_->backend().borrow(native, detail::Errors::oncewards);
  return detail::TransactionCore{*core_, *session, native}.append({&event, 1}).front().id;
}

}  // namespace onceward
