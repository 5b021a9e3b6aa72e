#include "connectors/webhook/transport/loop.hpp"

#include <system_error>
#include <utility>

#include "connectors/webhook/transport/failures.hpp"

namespace onceward::webhook {

std::shared_ptr<Loop> Loop::shared() {
  // What is made first is destroyed last, and the loop needs TLS to close its connections.
  curl::initialise();
  static const auto loop = std::make_shared<Loop>();
  return loop;
}

void Loop::submit(Post post) {
  std::unique_lock lock{mutex_};
  if (!thread_.joinable()) start();
  const bool is_first = mail_.empty();
  mail_.posts.push_back(std::move(post));
  lock.unlock();
  if (is_first) sockets_->wake();
}

void Loop::start() {
  if (!sockets_) sockets_.emplace();
  if (!transfers_) transfers_.emplace(*sockets_, [this](PostId post) { note_stop(post); });
  try {
    thread_ = std::jthread{[this](const std::stop_token& stop) { run(stop); }};
  } catch (const std::system_error&) {
    throw no_thread();
  }
}

void Loop::note_stop(PostId post) {
  const std::scoped_lock lock{mutex_};
  if (mail_.empty()) sockets_->wake();
  mail_.stopped.push_back(post);
}

void Loop::run(const std::stop_token& stop) {
  const std::stop_callback wake{stop, [this] { sockets_->wake(); }};
  while (!stop.stop_requested()) {
    try {
      turn();
    } catch (...) {
      transfers_->fail_all(std::current_exception());
    }
  }
}

void Loop::turn() {
  const std::vector<Sockets::Ready>& ready = sockets_->wait(transfers_->time_to_wait());
  std::unique_lock lock{mutex_};
  Mail mail = std::exchange(mail_, {});
  lock.unlock();
  for (const PostId post : mail.stopped) transfers_->abort(post);
  for (Post& post : mail.posts) transfers_->add(std::move(post));
  transfers_->advance(ready);
}

}  // namespace onceward::webhook
