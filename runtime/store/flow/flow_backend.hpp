#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/store/flow/admission.hpp"

namespace onceward::detail {

/// A row of `outbox_limits`.
struct StoredGate {
  std::string subscriber;
  Scope scope;
  std::string about;  ///< As `Gate::json` gives it.
  std::string error;  ///< The last one of the row that is its `held_by`.

  [[nodiscard]] Gate gate() const {
    Gate read = Gate::from_json(about);
    read.held_by.error = error;
    return read;
  }
};

/// The side of a store that keeps the gates, which its claims heed. Thread-safe. Calls throw
/// `StoreError` or its kinds.
class FlowBackend {
 public:
  FlowBackend() = default;
  FlowBackend(const FlowBackend&) = delete;
  FlowBackend& operator=(const FlowBackend&) = delete;
  virtual ~FlowBackend() = default;

  struct Reading {
    Timestamp at{};  ///< By the database's clock. With no scope and no gates it may be unset.
    std::vector<StoredGate> gates{};
  };
  /// Those of one subscriber or of all, and of one scope or of all.
  virtual Reading gates(std::optional<std::string_view> subscriber,
                        const std::optional<Scope>& scope) = 0;

  /// Stores `gate`, if the row's text is still `about` or there is still no row. Says whether it
  /// did. An empty gate deletes the row.
  virtual bool replace(std::string_view subscriber, const Scope& scope,
                       const std::optional<std::string>& about, const Gate& gate) = 0;

  /// `scope` is not `Scope::each_group`. Starts are counted only for a `pace`.
  virtual Usage usage(std::string_view subscriber, const Scope& scope,
                      const std::optional<Pace>& pace, Timestamp now) = 0;

  /// Gives a permit to each of the subscriber's leased rows that has none, as it was claimed before
  /// there was a limit.
  virtual void count_running(std::string_view subscriber) = 0;
  /// Makes the starts of a renamed subscriber count under its new name too.
  virtual void pass_on_starts(std::string_view former, std::string_view heir) = 0;
  /// Deletes the subscriber's gates, permits, starts and turn.
  virtual void forget(std::string_view subscriber) = 0;
};

/// Has `change` edit a gate, and stores that unless it is the same. It calls `change` again if
/// someone else was first. Gives the gate as it is stored.
Gate change_gate(FlowBackend& backend, std::string_view subscriber, const Scope& scope,
                 const std::function<void(Gate& gate, Timestamp now)>& change);

}  // namespace onceward::detail
