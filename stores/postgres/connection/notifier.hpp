#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <string>
#include <thread>

#include "stores/postgres/connection/pool.hpp"

namespace onceward::postgres {

/// Wakes other processes through `NOTIFY onceward`. A transaction that notifies takes a lock on the
/// whole server at its commit, so this never happens in the application's: one thread sends one
/// notification for all the commits since its last. Thread-safe.
class Notifier {
 public:
  Notifier(Pool& pool, std::string schema);

  /// Never blocks. What is announced before the destructor runs is still sent.
  void announce();

  /// Calls `changed` once it watches, for each notification but its own, and for what a
  /// `ChangeWatch` finds, until `stop` fires. It does not listen behind a pooler that would hand
  /// the listening session to its other clients.
  void watch(const std::function<void()>& changed, const std::stop_token& stop);

 private:
  void send(const std::stop_token& stop);

  Pool* pool_;
  std::string schema_;
  std::string payload_;
  std::mutex mutex_;
  std::condition_variable_any announced_;
  bool pending_ = false;
  std::jthread sender_;
};

}  // namespace onceward::postgres
