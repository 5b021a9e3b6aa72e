#include "runtime/transaction/transaction_core.hpp"

#include <algorithm>

#include "runtime/base/pauses.hpp"
#include "runtime/event/names.hpp"

namespace onceward::detail {
namespace {

thread_local const ThreadScope* innermost_scope = nullptr;

std::unique_ptr<Session> begin(const StoreCore& core, const SessionOptions& options) {
  if (!options.note_wait) return core.backend().begin(options);
  options.note_wait(true);
  try {
    std::unique_ptr<Session> session = core.backend().begin(options);
    options.note_wait(false);
    return session;
  } catch (...) {
    options.note_wait(false);
    throw;
  }
}

}  // namespace

void TransactionCore::nested(const Work& work) {
  const std::size_t signals_before = signals_.size();
  // So that the store's own tools, used inside `work`, join this transaction too.
  const SessionOptions none;
  std::optional<ThreadScope> scope;
  if (joined_ != nullptr) scope.emplace(*core_, none, this);
  session_->savepoint();
  try {
    work(*this);
    session_->release_savepoint();
  } catch (...) {
    signals_.resize(signals_before);
    try {
      session_->undo_savepoint();
    } catch (const std::exception&) {
      broken_ = true;
    }
    throw;
  }
}

void TransactionCore::ensure_slice(std::string_view slice) {
  if (core_->knows_slice(slice)) return;
  session_->ensure_slice(slice);
  // The application may roll back to a savepoint of its own, and commit the rest.
  if (joined_ != nullptr) return;
  after_commit([core = core_, slice = std::string{slice}] { core->note_slice(slice); });
}

std::vector<bool> TransactionCore::add_receipts(std::string_view consumer,
                                                std::span<const std::string> keys) {
  const std::string name = first_name(consumer);
  const std::string_view slice = slice_of(name);
  ensure_slice(slice);
  return session_->add_receipts({name, slice}, keys);
}

void TransactionCore::guard_handler(std::string_view subscriber, std::vector<std::string> keys) {
  guarded_subscriber_ = subscriber;
  guarded_keys_ = std::move(keys);
}

bool TransactionCore::guards_handler(std::string_view consumer, std::string_view key) const {
  return std::ranges::count(guarded_keys_, key) > 0 &&
         first_name(consumer) == first_name(guarded_subscriber_);
}

void TransactionCore::committed() {
  open_.reset();
  if (news_.events || news_.timers) core_->nudge(news_);
  for (const auto& signal : std::exchange(signals_, {})) {
    try {
      signal();
    } catch (...) {
      // Ignored: the caller would take an exception to mean that nothing was committed.
    }
  }
}

void run_transaction(StoreCore& core, Purpose purpose, const SessionOptions& options,
                     const Work& work, Chain& chain) {
  const bool effect = purpose == Purpose::effect;
  std::unique_ptr<Session> session = std::exchange(chain, {}).begun;
  if (!session) session = begin(core, options);
  TransactionCore transaction{core, *session};
  try {
    const ThreadScope scope{core, options, &transaction};
    work(transaction);
    if (options.guard && !effect) options.guard(*session);
  } catch (...) {
    session->rethrow();
  }
  if (transaction.broken())
    throw StoreError{"the transaction failed part way, and was rolled back"};
  core.env().reach(effect ? Failpoint::before_effect_commit : Failpoint::before_commit);
  if (!chain.goes_on) {
    session->commit();
  } else if (session->commit_and_begin(chain.next_receipt)) {
    chain.begun = std::move(session);
  }
  session.reset();
  core.env().reach(effect ? Failpoint::after_effect_commit : Failpoint::after_commit);
  transaction.committed();
}

void run_transaction(StoreCore& core, Purpose purpose, const SessionOptions& options,
                     const Work& work) {
  Chain none;
  run_transaction(core, purpose, options, work, none);
}

void transact(StoreCore& core, const Work& work, Purpose purpose) {
  const ThreadScope* const scope = ThreadScope::innermost_on(core);
  if (scope != nullptr && scope->transaction_ != nullptr) {
    scope->transaction_->nested(work);
    return;
  }
  retry_contention(core.env(), [&](bool& began) {
    run_transaction(core, purpose, scope != nullptr ? *scope->options_ : SessionOptions{},
                    [&](TransactionCore& transaction) {
                      began = true;
                      work(transaction);
                    });
  });
}

void retry_contention(const Env& env, const std::function<void(bool& began)>& attempt) {
  for (int tries = 1;; ++tries) {
    bool began = false;
    try {
      attempt(began);
      return;
    } catch (const Contention&) {
      const std::optional<Duration> pause =
          contention_pause(tries, Jitter::from(env.random_bits()));
      if (!began || !pause) throw;
      env.sleep(*pause);
    }
  }
}

ThreadScope::ThreadScope(const StoreCore& core, const SessionOptions& options,
                         TransactionCore* transaction)
    : core_{&core},
      options_{&options},
      transaction_{transaction},
      outer_{std::exchange(innermost_scope, this)} {}

ThreadScope::~ThreadScope() { innermost_scope = outer_; }

bool ThreadScope::has_transaction(const StoreCore& core) {
  const ThreadScope* const scope = innermost_on(core);
  return scope != nullptr && scope->transaction_ != nullptr;
}

const ThreadScope* ThreadScope::innermost_on(const StoreCore& core) {
  const ThreadScope* scope = innermost_scope;
  while (scope != nullptr && scope->core_ != &core) scope = scope->outer_;
  return scope;
}

}  // namespace onceward::detail
