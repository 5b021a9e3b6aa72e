#pragma once

#include <memory>
#include <optional>
#include <thread>

#include "actors/caf/crew.hpp"
#include "runtime/transaction/store_core.hpp"

namespace onceward::detail {

/// One run of a relay's actors in the background, from its start to its stop.
class Run {
 public:
  /// Throws `Error` if the process cannot start the few threads that a run needs.
  Run(const std::shared_ptr<StoreCore>& core, SharedContext context);
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  /// Stops the actors, in bounded time.
  ~Run();

 private:
  SharedContext context_;
  std::shared_ptr<Letterbox> letterbox_ = std::make_shared<Letterbox>();
  std::shared_ptr<Crew> crew_;
  StoreCore::Listener listener_;
  std::jthread host_;
};

}  // namespace onceward::detail
