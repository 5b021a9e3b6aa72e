// Hosts a relay's actors on the calling thread.

#include <deque>
#include <onceward/testing.hpp>

#include "actors/common/hosted.hpp"
#include "actors/common/start.hpp"
#include "runtime/transaction/store_core.hpp"

namespace onceward::detail {
namespace {

/// Delivers one message at a time, in the order of sending. No timer rings, so there is no deadline
/// and no second try. The first error of the store, or crash of an actor, is thrown to the caller.
class InlineHost {
 public:
  InlineHost(StoreCore& core, SharedContext context) : core_{&core}, context_{std::move(context)} {}
  InlineHost(const InlineHost&) = delete;
  InlineHost& operator=(const InlineHost&) = delete;
  ~InlineHost() { context_->finish_reports(SteadyTime::max()); }

  void run() {
    spawn({Role::supervisor});
    while (!mail_.empty()) {
      auto [to, message] = std::move(mail_.front());
      mail_.pop_front();
      actors_.at(static_cast<std::size_t>(to) - 1).deliver(std::move(message));
    }
  }

 private:
  class InlinePort final : public Hosted {
   public:
    InlinePort(InlineHost& host, Spawn spawn, ActorId id)
        : Hosted{spawn, host.context_}, host_{&host}, id_{id} {}

    [[nodiscard]] ActorId self() const override { return id_; }
    ActorId spawn(Spawn child) override { return host_->spawn(child); }
    void set_timer(SteadyTime /*when*/) override {}
    // With no deadline, stop or crash to survive, no actor ends before the others, and no
    // handler is interrupted.
    void monitor(ActorId /*actor*/) override {}
    void end(ActorId /*actor*/) override {}
    void launch(Task /*task*/) override {}

   private:
    void post(ActorId to, Message message) override {
      host_->mail_.emplace_back(to, std::move(message));
    }

    void start(Task task) override {
      Message result = detail::perform(std::move(task), *host_->core_, context(), Deadlines::none);
      if (const auto* failed = std::get_if<TaskFailed>(&result)) {
        std::rethrow_exception(failed->error);
      }
      resume(std::move(result));
    }

    InlineHost* host_;
    ActorId id_;
  };

  ActorId spawn(Spawn spawn) {
    const ActorId id{actors_.size() + 1};
    actors_.emplace_back(*this, spawn, id);
    mail_.emplace_back(id, Started{});
    return id;
  }

  StoreCore* core_;
  SharedContext context_;
  std::deque<InlinePort> actors_;
  std::deque<std::pair<ActorId, Message>> mail_;
};

// One runner, which gets as many events as it may, so that no batch depends on the machine's speed.
void make_predictable(Capacity& capacity) {
  capacity.runners = 1;
  capacity.first = {capacity.most_assignment_events, Sizing::Claims::for_free_runners};
  capacity.assignment_time = std::chrono::hours{1};
  capacity.claims_ahead = false;
}

}  // namespace
}  // namespace onceward::detail

onceward::Drained onceward::testing::drain(AnyRelay& relay) {
  using namespace detail;
  if (relay.health().running) throw InvalidInput{"the relay is running; stop it before a drain"};
  const auto [core, config, health] = Access::parts(relay);
  if (config->subscribers().empty()) return {};
  const auto context = std::make_shared<Context>(config, core->backend().shared_env(), Mode::drain);
  for (Context::PerSubscriber& each : context->subscribers) make_predictable(each.capacity);
  prepare_to_claim(*core, *context);
  InlineHost{*core, context}.run();
  return context->reporter.totals();
}
