#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>

#include "connectors/attach/reading.hpp"

namespace onceward::attach {

/// The streams to a client, and the runs that it has not ended. Thread-safe, but only one thread
/// may read.
class Link {
 public:
  explicit Link(Streams streams)
      : lines_{std::move(streams.read)}, write_{std::move(streams.write)} {}

  /// The next message that is not about a run. Those go to `next_report`. Throws `InvalidInput`,
  /// which names the message. That, or the end of the input, loses every run.
  std::optional<Message> read();

  /// Blocks while the client does not read.
  void write(std::string_view message);
  /// Writes `stopping`, the first time.
  void announce_stop();

  /// Lets `open_run` return, and gives `nudge` something to call.
  void serve(std::function<void()> wake);
  void nudge() const;

  RunId open_run(const detail::Order& order, Kind kind);
  detail::reports::Report next_report(RunId id);
  void close_run(RunId id);

 private:
  struct OpenRun {
    std::size_t steps = 0;  ///< That may still start, with those before them.
    std::size_t events_per_step = 0;
    bool may_commit = false;
    std::size_t step = 0;
    bool has_ended = false;
    std::deque<detail::reports::Report> reports{};
    std::condition_variable arrived{};

    /// Throws `InvalidInput` for a report that cannot follow the earlier ones.
    void take(detail::reports::Report report);
    void reach(std::size_t reported, std::size_t limit);
  };

  std::optional<Message> read_next();
  void pass_on(OfRun message);
  void lose();

  Lines lines_;
  bool has_greeted_ = false;

  std::mutex writing_;
  std::function<bool(std::string_view)> write_;
  std::once_flag stop_announced_;

  mutable std::mutex mutex_;
  std::condition_variable opened_;
  std::function<void()> wake_;
  bool is_lost_ = false;
  std::int64_t runs_sent_ = 0;
  std::map<RunId, OpenRun> runs_;
};

}  // namespace onceward::attach
