#pragma once

#include <memory>
#include <optional>

#include "actors/caf/letterbox.hpp"
#include "actors/common/tasks.hpp"
#include "runtime/base/thread_pool.hpp"

namespace onceward::detail {

class StoreCore;

/// The threads that perform the tasks of one run. If the process can start no more, tasks wait for
/// those that there are. Handlers, interrupts and the relay's own use of the store each keep one,
/// so that none can starve another. So do asynchronous handlers, if the relay has any.
class Crew {
 public:
  /// Throws `std::system_error` if those cannot be had.
  Crew(std::shared_ptr<StoreCore> core, SharedContext context,
       std::shared_ptr<Letterbox> letterbox);

  /// Posts the result for `actor`, if that is given. Never blocks.
  void start(Task task, std::optional<ActorId> actor);

  /// Tries again to start threads, and reports a shortage. Says when to call it next.
  SteadyTime tend();

  /// Waits for all tasks but the stuck handlers, until `deadline` at most. Those that have not
  /// ended by then are left behind.
  void dismiss(SteadyTime deadline);

 private:
  ThreadPool& pool_for(const Task& task);
  SteadyTime tend_shortage();

  std::shared_ptr<StoreCore> core_;
  SharedContext context_;
  std::shared_ptr<Letterbox> letterbox_;
  ThreadPool store_;
  ThreadPool handlers_;
  ThreadPool interrupts_;
  /// For the tasks of asynchronous handlers, which should not block. However many there are, it
  /// adds a thread only for one that does.
  ThreadPool brief_;
  /// It keeps no thread, as the poll can stand in for it.
  ThreadPool watch_;
  SteadyTime next_tending_ = SteadyTime::max();
  SteadyTime next_brief_tending_ = SteadyTime::max();
  bool warned_ = false;
};

}  // namespace onceward::detail
