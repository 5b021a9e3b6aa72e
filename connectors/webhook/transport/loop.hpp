#pragma once

#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "connectors/webhook/transport/transfers.hpp"

namespace onceward::webhook {

/// The one thread that sends a process's webhooks. It starts with the first post. Thread-safe.
class Loop {
 public:
  /// The process's loop. It ends at exit, or after that with its last owner, and fails what is
  /// left.
  static std::shared_ptr<Loop> shared();

  /// Does not wait. Throws `Unavailable` if the loop cannot be started.
  void submit(Post post);

 private:
  struct Mail {
    std::vector<Post> posts;
    std::vector<PostId> stopped;

    [[nodiscard]] bool empty() const { return posts.empty() && stopped.empty(); }
  };

  void start();
  void note_stop(PostId post);
  void run(const std::stop_token& stop);
  void turn();

  std::mutex mutex_;
  Mail mail_;
  std::optional<Sockets> sockets_;
  std::optional<Transfers> transfers_;
  std::jthread thread_;
};

}  // namespace onceward::webhook
