#pragma once

#include <map>
#include <onceward/json.hpp>
#include <onceward/operations.hpp>

#include "runtime/store/flow/flow_backend.hpp"
#include "tests/store/claims.hpp"

namespace onceward::test {

/// How many rows each group has. The empty name is for those with none.
using Shares = std::map<std::string, int>;

inline Shares shares_of(const ClaimedRows& rows) {
  Shares shares;
  for (const detail::ClaimedRow& row : rows) ++shares[row.event.group.value_or("")];
  return shares;
}

/// Where a backlog waits.
enum class Backlogs : std::uint8_t { new_rows, routed_rows, keys };

struct Flow : Claims {
  explicit Flow(StoreKind kind, Backlogs waiting = Backlogs::new_rows)
      : Claims{kind}, backlogs{waiting} {}

  /// Appends that many events of the group, or of none if its name is empty.
  void add(const std::string& group, int events, Duration delay = {}) {
    store.transact([&](Transaction& tx) {
      for (int n = 0; n < events; ++n) {
        AppendOptions options{.delay = delay};
        if (!group.empty()) options.group = group;
        if (backlogs == Backlogs::keys) options.key = std::to_string(++last_key);
        tx.append(Ping{n}, options);
      }
    });
    clock.advance(Duration{1});
    if (backlogs != Backlogs::new_rows) route();
  }

  void route() {
    detail::ClaimRequest request{.payload_bytes = limits::payload_bytes, .route_ahead = 1000};
    while (worker.backend().claim(request).moved) {
    }
  }

  ClaimedRows claim(std::size_t rows) {
    worker.demand().rows = rows;
    return worker.claim();
  }

  void set(const detail::Scope& scope, const std::function<void(detail::Gate&)>& change) const {
    detail::change_gate(worker.backend().flow(), "worker", scope,
                        [&](detail::Gate& gate, Timestamp) { change(gate); });
  }

  void limit(const detail::Scope& scope, const Limit& limit) const {
    set(scope, [&](detail::Gate& gate) { gate.overridden = limit; });
  }

  Backlogs backlogs;
  int last_key = 0;
};

}  // namespace onceward::test

/// Runs the rest of the test case on each store that takes turns, with each kind of backlog.
#define WITH_EACH_BACKLOG(box)                                                               \
  ON_EACH_STORE_BUT_D1(kind, "It takes no turns, and has no limits.");                       \
  const auto backlogs = GENERATE(Backlogs::new_rows, Backlogs::routed_rows, Backlogs::keys); \
  CAPTURE(backlogs);                                                                         \
  Flow box /* NOLINT(bugprone-macro-parentheses) */ { kind, backlogs }
