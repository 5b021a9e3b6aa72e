#pragma once

namespace onceward::detail {

class Unit;

/// How Onceward's own code gets at what is behind a store, a transaction or a relay.
struct Access {
  static const auto& core(const auto& store) { return store.core_; }
  static Unit& unit(const auto& tx) { return *tx.unit_; }
  static auto roster(const auto& relay) { return relay.roster(); }
};

}  // namespace onceward::detail
