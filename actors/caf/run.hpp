#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "actors/caf/crew.hpp"
#include "runtime/transaction/store_core.hpp"

namespace onceward::detail {

/// Ends one run, and tells of that. It may outlive the run. Thread-safe.
class Stopper {
 public:
  Stopper(SharedContext context, std::shared_ptr<Letterbox> letterbox)
      : context_{std::move(context)}, letterbox_{std::move(letterbox)} {}

  /// Begins the stop, unless it has begun, and says when its grace period ends. Never blocks.
  SteadyTime request();
  /// Calls `stopped` at `finish`, or at once if that is past.
  void then(std::function<void(Stopped)> stopped);
  void finish();

 private:
  SharedContext context_;
  std::shared_ptr<Letterbox> letterbox_;
  std::mutex mutex_;
  std::optional<SteadyTime> grace_ends_;
  bool finished_ = false;
  std::vector<std::function<void(Stopped)>> waiting_;
};

/// One run of a relay's actors in the background, from its start to its stop.
class Run {
 public:
  /// Throws `Error` if the process cannot start the few threads that a run needs.
  Run(const std::shared_ptr<StoreCore>& core, SharedContext context);
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  /// Stops the actors, in bounded time.
  ~Run();

  [[nodiscard]] const std::shared_ptr<Stopper>& stopper() const { return stopper_; }

 private:
  SharedContext context_;
  std::shared_ptr<Letterbox> letterbox_ = std::make_shared<Letterbox>();
  std::shared_ptr<Stopper> stopper_ = std::make_shared<Stopper>(context_, letterbox_);
  StoreCore::Listener listener_;
  std::jthread host_;
};

}  // namespace onceward::detail
