#include "actors/common/actor.hpp"

namespace onceward::detail {
namespace {

/// Runs handlers for one subscriber. If one passes its deadline, the subscriber leaves this actor
/// behind and starts another.
class RunnerActor final : public ActorOf<RunnerActor> {
 public:
  RunnerActor(Context& context, Port& port) : ActorOf{context, port} {}

  void on(Assign assign, SteadyTime /*now*/) {
    owner_ = assign.sender;
    port_.perform(Execute{assign.subscriber, std::move(assign.assignment), assign.is_brief});
  }

  void on(Done done, SteadyTime /*now*/) { port_.send(owner_, std::move(done)); }

 private:
  SubscriberAddress owner_;
};

}  // namespace

std::unique_ptr<Actor> make_runner(Context& context, Port& port) {
  return std::make_unique<RunnerActor>(context, port);
}

}  // namespace onceward::detail
