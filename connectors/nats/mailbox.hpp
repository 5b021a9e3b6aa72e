#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <onceward/time.hpp>

#include "connectors/nats/connection.hpp"

namespace onceward::nats {

/// Keeps an `Inbox`'s messages for a thread that reads at its own pace. libnats's own queue for
/// that swallows a message with no body and the header `Status: 503`. Thread-safe.
class Mailbox {
 public:
  /// Drops the message if it is full, which JetStream's flow control prevents.
  void put(Received message);

  /// Null if none comes in time.
  Received take(Duration longest);

 private:
  std::mutex mutex_;
  std::condition_variable filled_;
  std::deque<Received> messages_;
  std::size_t bytes_ = 0;
};

}  // namespace onceward::nats
