#include <onceward/redact.hpp>

#include "actors/common/actor.hpp"

namespace onceward::detail {
namespace {

/// Has the store watched for other processes' appends, for as long as it lives.
class WatcherActor final : public ActorOf<WatcherActor> {
 public:
  WatcherActor(Context& context, Port& port) : ActorOf{context, port} {}

  void on(Started /*started*/, SteadyTime /*now*/) { port_.perform(Watch{ended_.get_token()}); }
  void on(Alarm /*alarm*/, SteadyTime /*now*/) { port_.perform(Watch{ended_.get_token()}); }
  void on(TaskDone /*done*/, SteadyTime /*now*/) {}

  // This is no warning: the poll finds the events meanwhile, and the claimer reports an outage.
  void on(const WatchFailed& failed, SteadyTime now) {
    context_.config->log().debug("cannot watch for events", {{"error", redacted(failed.what)}});
    failures_ = failed.had_worked ? 1 : failures_ + 1;
    port_.set_timer(now + recovery_delay(failures_));
  }

  void exit(SteadyTime /*now*/) override { ended_.request_stop(); }

 private:
  std::stop_source ended_;
  int failures_ = 0;
};

}  // namespace

std::unique_ptr<Actor> make_watcher(Context& context, Port& port) {
  return std::make_unique<WatcherActor>(context, port);
}

}  // namespace onceward::detail
