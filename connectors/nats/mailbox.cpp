#include "connectors/nats/mailbox.hpp"

namespace onceward::nats {
namespace {

constexpr std::size_t most_unread_bytes = std::size_t{64} << 20U;

std::size_t weight_of(natsMsg* message) {
  constexpr std::size_t overhead_bytes = 256;
  return body_of(message).size() + overhead_bytes;
}

}  // namespace

void Mailbox::put(Received message) {
  const std::scoped_lock lock{mutex_};
  if (bytes_ > most_unread_bytes) return;
  bytes_ += weight_of(message.get());
  messages_.push_back(std::move(message));
  filled_.notify_one();
}

Received Mailbox::take(Duration longest) {
  std::unique_lock lock{mutex_};
  if (!filled_.wait_for(lock, longest, [this] { return !messages_.empty(); })) return nullptr;
  Received message = std::move(messages_.front());
  messages_.pop_front();
  bytes_ -= weight_of(message.get());
  return message;
}

}  // namespace onceward::nats
