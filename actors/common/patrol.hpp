#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "runtime/operations/waiting/stall_watch.hpp"
#include "runtime/transaction/store_core.hpp"

namespace onceward::detail {

struct Context;
struct Subscriber;

/// A relay's rounds of its database. Each says that the relay is alive, checks that the database
/// is still fit, rebuilds what was lost, and looks for stalls. What it finds goes to the log, to
/// `health()` and into the relay's record, where `doctor` and `why` read it.
class Patrol {
 public:
  explicit Patrol(Context& context) : context_{&context} {}

  /// It does nothing while another round is under way. Throws `StoreError` in an outage.
  void make_round(StoreCore& core);

 private:
  /// A step that the database refuses leaves the others to be made.
  void attempt(const std::function<void()>& step);

  void inspect(StoreCore& core);
  void keep_subscribed(StoreCore& core);
  void record_lost(StoreCore& core, std::span<const Subscriber* const> lost);
  void keep_retention(StoreCore& core) const;
  void keep_limits(StoreCore& core) const;
  void look_for_stalls(StoreCore& core);
  void note_stalls(std::map<std::string, std::vector<Stall>> stalls);
  void update_record();

  Context* context_;
  std::atomic<bool> under_way_{false};
  Timestamp now_{};

  std::optional<Timestamp> inspected_at_;
  bool has_doubts_ = false;  ///< Something has gone wrong since, that a defect could explain.
  std::vector<Defect> defects_;
  std::string last_refusal_;
  std::string subscription_error_;

  StallWatch watch_;
  Timestamp next_look_{};
  std::optional<SteadyTime> looked_at_;
  std::map<std::string, std::vector<Stall>> stalls_;  ///< By subscriber.
  std::optional<Timestamp> troubled_since_;
};

}  // namespace onceward::detail
