#pragma once

#include <functional>
#include <memory>
#include <onceward/store.hpp>
#include <vector>

#include "connectors/broker/monitor.hpp"
#include "connectors/broker/receiving/message.hpp"

namespace onceward::broker {

/// The messages that share a commit.
class Batch {
 public:
  void add(Message message);
  [[nodiscard]] bool empty() const { return messages_.empty(); }
  [[nodiscard]] bool full() const;
  [[nodiscard]] const std::vector<Message>& messages() const { return messages_; }

 private:
  std::vector<Message> messages_;
  std::size_t bytes_ = 0;
};

/// One connection of a source to its broker. One thread calls it. After a call has thrown, it is
/// destroyed and another is made.
///
/// It gives a message only when all earlier ones of its stream or partition have been confirmed, by
/// any worker, or given by this feed. Since repeats are dropped, that keeps the order even while
/// two workers read the same messages.
class Feed {
 public:
  Feed() = default;
  Feed(const Feed&) = delete;
  Feed& operator=(const Feed&) = delete;
  virtual ~Feed() = default;

  /// Waits only a moment if there is nothing.
  virtual Batch next(const std::stop_token& stop) = 0;

  /// Tells the broker that all which it has given is stored.
  virtual void confirm() = 0;
};

using OpenFeed = std::function<std::unique_ptr<Feed>()>;

/// What stands behind a `Source`.
class Reader {
 public:
  Reader(const AnyStore& store, const std::shared_ptr<Monitor>& monitor, const OpenFeed& open);

  void request_stop() { reading_.request_stop(); }
  [[nodiscard]] Probe probe() const { return probe_of(monitor_); }

 private:
  std::shared_ptr<Monitor> monitor_;
  Background reading_;
};

}  // namespace onceward::broker
