// Hosts a relay's actors on the calling thread.

#include <algorithm>
#include <deque>
#include <onceward/testing.hpp>

#include "actors/common/hosted.hpp"
#include "actors/common/start.hpp"
#include "actors/testing/doorbell.hpp"
#include "runtime/transaction/store_core.hpp"

namespace onceward::detail {
namespace {

/// Delivers one message at a time, in the order of sending. Only a subscriber's timer rings, and
/// only while it waits for asynchronous calls. So nothing else has a deadline, or a second try.
/// The first error of the store, or crash of an actor, is thrown to the caller.
class InlineHost {
 public:
  InlineHost(StoreCore& core, SharedContext context) : core_{&core}, context_{std::move(context)} {}
  InlineHost(const InlineHost&) = delete;
  InlineHost& operator=(const InlineHost&) = delete;
  ~InlineHost() { context_->finish_reports(SteadyTime::max()); }

  void run(const testing::Poll& poll) {
    const Env& env = *context_->env;
    spawn({Role::supervisor});
    SteadyTime warn_at = env.now() + std::chrono::seconds{3};
    for (deliver_mail(); waits_for_calls(); deliver_mail()) {
      if (env.now() >= warn_at) {
        warn_at = SteadyTime::max();
        context_->config->log().warning(
            "the drain waits for asynchronous calls to end, or to pass their deadlines in real "
            "time; "
            "give it a function that runs your loop, or use Mishaps::pass_deadline");
      }
      doorbell_->wait(env, env.now() + std::chrono::milliseconds{10}, poll);
      for (const ActorId id : subscribers_) mail_.emplace_back(id, Alarm{});
    }
  }

 private:
  class InlinePort final : public Hosted {
   public:
    InlinePort(InlineHost& host, Spawn spawn, ActorId id)
        : Hosted{host.context_}, host_{&host}, id_{id} {
      create(spawn);
    }

    [[nodiscard]] ActorId self() const override { return id_; }
    ActorId spawn(Spawn child) override { return host_->spawn(child); }
    [[nodiscard]] std::function<void()> bell() const override {
      return [doorbell = host_->doorbell_] { doorbell->ring(); };
    }
    void set_timer(SteadyTime /*when*/) override {}
    // With no stop or crash to survive, no actor ends before the others.
    void monitor(ActorId /*actor*/) override {}
    void end(ActorId /*actor*/) override {}
    void launch(Task task) override {
      detail::perform(std::move(task), *host_->core_, context(), Deadlines::only_of_calls);
    }

   private:
    void post(ActorId to, Message message) override {
      host_->mail_.emplace_back(to, std::move(message));
    }

    void start(Task task) override {
      Message result =
          detail::perform(std::move(task), *host_->core_, context(), Deadlines::only_of_calls);
      if (const auto* failed = std::get_if<TaskFailed>(&result)) {
        std::rethrow_exception(failed->error);
      }
      resume(std::move(result));
    }

    InlineHost* host_;
    ActorId id_;
  };

  void deliver_mail() {
    while (!mail_.empty()) {
      auto [to, message] = std::move(mail_.front());
      mail_.pop_front();
      actors_.at(static_cast<std::size_t>(to) - 1).deliver(std::move(message));
    }
  }

  // With no mail left, a subscriber can be busy with nothing else.
  [[nodiscard]] bool waits_for_calls() const {
    return context_->status.phase() == Phase::running &&
           std::ranges::any_of(context_->subscribers, [](const Context::PerSubscriber& each) {
             return each.idle_since.load() == SteadyTime::max();
           });
  }

  ActorId spawn(Spawn spawn) {
    const ActorId id{actors_.size() + 1};
    if (spawn.role == Role::subscriber) subscribers_.push_back(id);
    actors_.emplace_back(*this, spawn, id);
    mail_.emplace_back(id, Started{});
    return id;
  }

  StoreCore* core_;
  SharedContext context_;
  std::deque<InlinePort> actors_;
  std::vector<ActorId> subscribers_;
  std::deque<std::pair<ActorId, Message>> mail_;
  std::shared_ptr<Doorbell> doorbell_ = std::make_shared<Doorbell>();
};

// One runner, which gets as many events as it may, so that no batch depends on the machine's speed.
// Asynchronous calls keep their `concurrency`, as they may wait for each other.
void make_predictable(Capacity& capacity, const Subscriber& subscriber) {
  if (!subscriber.has(HandlerKind::calls_async)) capacity.runners = 1;
  capacity.blocking_runners = capacity.committers = 1;
  capacity.patience = std::chrono::hours{1};
  capacity.first = {capacity.most_assignment_events, Sizing::Claims::for_free_runners};
  capacity.assignment_time = std::chrono::hours{1};
  capacity.claims_ahead = false;
}

}  // namespace
}  // namespace onceward::detail

onceward::Drained onceward::testing::drain(AnyRelay& relay, const Poll& poll) {
  using namespace detail;
  if (relay.health().running) throw InvalidInput{"the relay is running; stop it before a drain"};
  const auto [core, config, health] = Access::parts(relay);
  if (config->subscribers().empty()) return {};
  const auto context = std::make_shared<Context>(config, core->backend().shared_env(), Mode::drain);
  for (std::size_t at = 0; at < context->subscribers.size(); ++at) {
    make_predictable(context->subscribers[at].capacity, config->subscribers()[at]);
  }
  prepare_to_claim(*core, *context);
  InlineHost{*core, context}.run(poll);
  return context->reporter.totals();
}
