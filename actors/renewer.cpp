#include <map>
#include <onceward/redact.hpp>

#include "actors/common/actor.hpp"

namespace onceward::detail {
namespace {

/// Renews the leases of all subscribers together. It repeats nothing: a subscriber asks again for
/// as long as it has no answer.
class RenewerActor final : public ActorOf<RenewerActor> {
 public:
  RenewerActor(Context& context, Port& port) : ActorOf{context, port} {}

  void on(Renew renew, SteadyTime /*now*/) {
    if (asked_.empty()) port_.step();
    asked_[renew.sender.id] = std::move(renew.leases);
  }

  // No other message comes between this and the task's result.
  void on(Step /*step*/, SteadyTime /*now*/) {
    RenewLeases task;
    for (const auto& [sender, leases] : asked_) {
      task.leases.insert(task.leases.end(), leases.begin(), leases.end());
    }
    port_.perform(std::move(task));
  }

  void on(const Renewed& renewed, SteadyTime /*now*/) {
    is_failing_ = false;
    for (auto& [sender, leases] : std::exchange(asked_, {})) {
      port_.send(SubscriberAddress{sender},
                 Renewed{std::move(leases), renewed.unrenewed, renewed.began});
    }
  }

  void on(const TaskFailed& failed, SteadyTime /*now*/) {
    asked_.clear();
    if (std::exchange(is_failing_, true)) return;
    context_.config->log().warning("cannot renew leases, and will keep trying until they end",
                                   {{"error", redacted(failed.what)}});
  }

 private:
  std::map<ActorId, std::vector<Renewal>> asked_;
  bool is_failing_ = false;
};

}  // namespace

std::unique_ptr<Actor> make_renewer(Context& context, Port& port) {
  return std::make_unique<RenewerActor>(context, port);
}

}  // namespace onceward::detail
