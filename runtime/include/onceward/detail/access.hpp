#pragma once

namespace onceward::detail {

class TransactionCore;

/// How Onceward's own code gets at what is behind a store, a transaction or a relay.
struct Access {
  static const auto& core(const auto& store) { return store.core_; }
  static TransactionCore& transaction(const auto& tx) { return tx.open_core(); }
  static auto parts(const auto& relay) { return relay.parts(); }
  static void add(const auto& subscription, auto handler) {
    handler.tags = subscription.tags_;
    subscription.add_(handler);
  }
  static auto adder(auto& relay, const auto& subscriber, const auto& options) {
    return relay.adder(subscriber, options);
  }
};

}  // namespace onceward::detail
