#pragma once

#include <set>
#include <unordered_map>
#include <utility>

#include "connectors/webhook/transport/lookups.hpp"
#include "connectors/webhook/transport/places.hpp"

namespace onceward::webhook {

/// Takes posts from their start to their result, on one multi handle of libcurl. Not thread-safe.
class Transfers {
 public:
  /// `sockets` outlives it. `on_stop` is called, on any thread, when a post's stop token fires.
  Transfers(Sockets& sockets, std::function<void(PostId)> on_stop);
  Transfers(const Transfers&) = delete;
  Transfers& operator=(const Transfers&) = delete;
  ~Transfers();

  void add(Post post);

  /// Does nothing if the post has ended.
  void abort(PostId id);
  void fail_all(const std::exception_ptr& failure);

  /// Does all that is due, and all that the `ready` sockets allow.
  void advance(const std::vector<Sockets::Ready>& ready);

  /// How soon `advance` is due though no socket is ready.
  [[nodiscard]] std::optional<Duration> time_to_wait() const;

 private:
  enum class Stage : std::uint8_t { needs_place, needs_addresses, running };

  struct Transfer {
    Transfer(PostId own_id, Post own_post) : id{own_id}, post{std::move(own_post)} {}

    PostId id;
    Post post;
    Stage stage = Stage::needs_place;
    std::unique_ptr<Line> line;
    /// When its stage has lasted too long.
    std::optional<SteadyClock::time_point> due;
    std::optional<std::stop_callback<std::function<void()>>> on_stop;
  };

  void run(Transfer& transfer, Line::Unresolved unresolved);
  void on_request_end(Transfer& transfer, CURLcode code);
  void on_lookup_end(const Lookups::Ended& ended);
  void on_overdue(Transfer& transfer);
  void set_timer(Transfer& transfer, std::optional<Duration> time);
  void finish(Transfer& transfer, const Result& result);

  Sockets* sockets_;
  std::function<void(PostId)> on_stop_;
  curl::Multi multi_ = curl::make_multi();
  Places places_;
  Lookups lookups_{multi_.get()};
  std::uint64_t added_ = 0;
  std::unordered_map<PostId, Transfer> transfers_;
  std::set<std::pair<SteadyClock::time_point, PostId>> timers_;
};

}  // namespace onceward::webhook
