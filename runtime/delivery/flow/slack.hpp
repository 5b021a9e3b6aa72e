#pragma once

#include <algorithm>

#include "runtime/delivery/job.hpp"
#include "runtime/store/flow/admission.hpp"

namespace onceward::detail {

/// Learns how much longer than usual a subscriber's rows need from a claim to their start. Behind a
/// slow database none would otherwise start in the time that a rate gives it.
class Slack {
 public:
  [[nodiscard]] Duration more() const { return more_; }

  void note(const Concluded& concluded) {
    const auto& [row, outcome] = concluded;
    if (!row.gated || !(outcome.was_late || outcome.handler_time)) return;
    if (row.ref.fence == claim_ && (outcome.was_late || late_claims_ == 0)) return;
    claim_ = row.ref.fence;
    if (!outcome.was_late) {
      late_claims_ = 0;
      more_ = more_ * 7 / 8;
    } else if (++late_claims_ > 1) {
      // One late claim may be chance, and more slack leaves less of the rate.
      more_ = std::clamp<Duration>(2 * more_, std::chrono::milliseconds{25}, most_slack);
    }
  }

 private:
  Duration more_{};
  Fence claim_{};        ///< The last one that was counted.
  int late_claims_ = 0;  ///< In a row, of which no row has started.
};

}  // namespace onceward::detail
