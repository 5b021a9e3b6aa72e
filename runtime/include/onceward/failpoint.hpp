#pragma once

#include <cstdint>

namespace onceward {

/// The places where a test can make Onceward fail. See `testing::Failpoints`.
enum class Failpoint : std::uint8_t {
  before_commit,  ///< Of `transact` and the idempotency tools.
  after_commit,
  before_subscribe,  ///< The commit that records a relay's subscriptions.
  after_subscribe,
  before_claim,
  after_claim,
  before_dispatch,       ///< A subscriber is about to pass events to a runner.
  before_handler,        ///< A runner is about to call a handler.
  before_effect_commit,  ///< Of a `sets` or `adds` handler, or of `Call::commit`.
  after_effect_commit,
  before_settle,
  after_settle,
  before_cleanup,  ///< Each batch of a retention pass.
  after_cleanup,
  before_restart,  ///< The supervisor is about to replace an actor that has crashed.
  before_firing,   ///< The commit that fires some timers.
  after_firing,
};

/// What a test can make befall a handler. See `testing::Mishaps`.
enum class Mishap : std::uint8_t {
  deadline,  ///< The attempt fails, as if the handler had passed its deadline.
  crash,     ///< The row stays leased, as if the worker had been killed.
};

}  // namespace onceward
