#pragma once

#include <functional>
#include <memory>
#include <onceward/log.hpp>
#include <thread>
#include <vector>

#include "connectors/inbox/submission.hpp"

namespace onceward::inbox {

/// Stores submissions and answers each after its commit. Those that arrive during one commit share
/// the next, which starts without it only if it seems stuck. One that meets another transaction's
/// lock is set aside and tried again alone, so it holds no thread or connection meanwhile.
/// Thread-safe.
class Committer {
 public:
  Committer(std::function<AnyStore()> store, Log log);
  Committer(const Committer&) = delete;
  Committer& operator=(const Committer&) = delete;
  /// Waits only a moment for a database that is stuck.
  ~Committer();

  /// Never blocks on the database. The server bounds the queue, by its limit on requests in flight
  /// or by its threads.
  void submit(Submission submission);

 private:
  class State;
  std::shared_ptr<State> state_;
  std::vector<std::thread> threads_;
};

}  // namespace onceward::inbox
