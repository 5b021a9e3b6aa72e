#include "actors/caf/host.hpp"

#include <deque>
#include <limits>
#include <map>
#include <onceward/redact.hpp>
#include <set>
#include <system_error>

#include "actors/caf/versions.hpp"
#include "actors/common/hosted.hpp"

namespace onceward::detail {
namespace {

/// Runs actors on the thread that calls `run`. CAF's own schedulers start threads as their system
/// is made, and abort the process if they cannot.
class Scheduler final : public SchedulerBase {
 public:
  using SchedulerBase::SchedulerBase;

  /// Returns when no actor has a message.
  void run() {
    constexpr std::size_t all_messages = std::numeric_limits<std::size_t>::max();
    while (!ready_.empty()) {
      caf::resumable* const actor = ready_.front();
      ready_.pop_front();
      if (actor->resume(this, all_messages) == caf::resumable::resume_later) {
        ready_.push_back(actor);
      } else {
        intrusive_ptr_release(actor);
      }
    }
  }

  void start() override {}
  void stop() override { run(); }
  void schedule(caf::resumable* actor) override { ready_.push_back(actor); }

 private:
  std::deque<caf::resumable*> ready_;
};

std::string describe(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const std::exception& error) {
    return redacted(error.what());
  } catch (...) {
    return "unknown";
  }
}

/// What all actors of one system share. It also supervises the supervisor.
class Host {
 public:
  Host(SharedContext shared, std::shared_ptr<Letterbox> own_letterbox, Crew& own_crew)
      : context{std::move(shared)}, letterbox{std::move(own_letterbox)}, crew{&own_crew} {}

  void run(Duration settle_time) {
    const Env& env = *context->env;
    auto& scheduler = static_cast<Scheduler&>(system_->scheduler());
    SteadyTime next_turn = env.now();
    const auto ends_at = [&] {
      return stop_ ? stop_->grace_ends + settle_time : SteadyTime::max();
    };
    while (context->status.phase() < Phase::quiet && env.now() < ends_at()) {
      for (Letter& letter : letterbox->take(env, next_turn)) {
        std::visit([this](auto& typed) { open(std::move(typed)); }, letter);
      }
      const SteadyTime now = env.now();
      if (now >= supervisor_due_) start_supervisor();
      ring_timers(now);
      scheduler.run();
      next_turn = std::min({timers_.empty() ? SteadyTime::max() : timers_.begin()->first,
                            supervisor_due_, crew->tend(), ends_at()});
    }
    end(std::exchange(supervisor_, {}));
    scheduler.run();
    // These are the actors that a crash has left with no parent.
    for (const auto& [id, living] : actors_) end(id);
    scheduler.run();
  }

  /// Null if it has ended.
  [[nodiscard]] caf::actor find(ActorId id) const {
    const auto found = actors_.find(id);
    return found == actors_.end() ? caf::actor{} : found->second.handle;
  }

  void post(ActorId to, Message message) const {
    if (const caf::actor actor = find(to)) ActorBase::post(actor, Envelope{std::move(message)});
  }

  void end(ActorId id) const {
    if (const caf::actor actor = find(id)) {
      caf::anon_send_exit(actor, caf::exit_reason::user_shutdown);
    }
  }

  void set_timer(ActorId id, SteadyTime when) {
    SteadyTime& alarm = actors_.at(id).alarm;
    if (alarm <= when) return;
    timers_.erase({alarm, id});
    timers_.emplace(alarm = when, id);
  }

  ActorId spawn(Spawn spawn);

  void note_end(ActorId id) {
    timers_.erase({actors_.at(id).alarm, id});
    actors_.erase(id);
    if (id != supervisor_) return;
    context->status.note_crash(Fault::supervisor, Role::supervisor, ++supervisor_crashes_);
    supervisor_due_ = context->env->now() + std::chrono::seconds{1};
  }

  SharedContext context;
  std::shared_ptr<Letterbox> letterbox;
  Crew* crew;

 private:
  struct Living {
    caf::actor handle;
    SteadyTime alarm = SteadyTime::max();
  };

  void open(TaskResult result) const {
    if (const caf::actor actor = find(result.actor)) ActorBase::post(actor, std::move(result));
  }
  void open(Ring ring) const { post(ring.actor, Landed{}); }
  void open(News news) const {
    if (news.events) post(context->claimer.load().id, Wake{});
    if (news.timers) post(context->timekeeper.load().id, Wake{});
  }
  void open(Stop stop) {
    stop_ = stop;
    post(supervisor_, stop);
    if (!find(supervisor_)) supervisor_due_ = {};
  }

  void start_supervisor() {
    if (supervisor_crashes_ > 0) ++context->restarts;
    supervisor_due_ = SteadyTime::max();
    supervisor_ = spawn({Role::supervisor});
    if (stop_) post(supervisor_, *stop_);
    context->status.recover(Fault::supervisor);
  }

  void ring_timers(SteadyTime now) {
    for (; !timers_.empty() && timers_.begin()->first <= now; timers_.erase(timers_.begin())) {
      const ActorId id = timers_.begin()->second;
      actors_.at(id).alarm = SteadyTime::max();
      post(id, Alarm{});
    }
  }

  ActorSystem<Scheduler> system_;
  std::map<ActorId, Living> actors_;
  std::set<std::pair<SteadyTime, ActorId>> timers_;
  ActorId supervisor_{};
  SteadyTime supervisor_due_{};
  int supervisor_crashes_ = 0;
  std::optional<Stop> stop_;
};

class CafPort final : public Hosted {
 public:
  CafPort(ActorBase& actor, Host& host, Spawn spawn)
      : Hosted{host.context}, actor_{&actor}, host_{&host} {
    create(spawn);
  }

  using Hosted::finish;

  [[nodiscard]] ActorId self() const override { return ActorId{actor_->id()}; }
  [[nodiscard]] std::function<void()> bell() const override {
    return [letterbox = host_->letterbox, ring = Ring{self()}] { letterbox->post(ring); };
  }
  void set_timer(SteadyTime when) override { host_->set_timer(self(), when); }
  void launch(Task task) override { host_->crew->start(std::move(task), std::nullopt); }
  ActorId spawn(Spawn child) override { return host_->spawn(child); }
  void end(ActorId id) override { host_->end(id); }

  void monitor(ActorId id) override {
    if (const caf::actor other = host_->find(id)) {
      actor_->watch(other);
    } else {
      post(self(), Down{id});
    }
  }

 private:
  void post(ActorId to, Message message) override { host_->post(to, std::move(message)); }
  void start(Task task) override { host_->crew->start(std::move(task), self()); }

  ActorBase* actor_;
  Host* host_;
};

class CafActor final : public ActorBase {
 public:
  CafActor(caf::actor_config& config, Host* host, Spawn spawn)
      : ActorBase{config},
        host_{host},
        role_{spawn.role},
        port_{std::in_place, *this, *host, spawn} {
    set_exception_handler([this](std::exception_ptr& thrown) -> caf::error {
      log_crash(thrown);
      return caf::sec::runtime_error;
    });
  }

  void on_exit() override {
    try {
      port_->finish();
    } catch (...) {
      log_crash(std::current_exception());
    }
    port_.reset();
    host_->note_end(ActorId{id()});
  }

 private:
  void receive(Envelope envelope) override { port_->deliver(std::move(envelope.message)); }

  void receive(TaskResult result) override {
    if (result.crash) std::rethrow_exception(result.crash);
    port_->resume(std::move(result.message));
  }

  void log_crash(const std::exception_ptr& thrown) const {
    host_->context->config->log().error("the " + std::string{name_of(role_)} + " crashed",
                                        {{"error", describe(thrown)}});
  }

  Host* host_;
  Role role_;
  std::optional<CafPort> port_;
};

ActorId Host::spawn(Spawn spawn) {
  const caf::actor actor = system_->spawn<CafActor>(this, spawn);
  const ActorId id{actor.id()};
  actors_[id].handle = actor;
  post(id, Started{});
  return id;
}

}  // namespace

bool host_can_lack_thread() { return system_starts_thread; }

void host_on_caf(const SharedContext& context, const std::shared_ptr<Letterbox>& letterbox,
                 Crew& crew, Duration settle_time, std::stop_source& begun) {
  std::optional<Host> host;
  try {
    host.emplace(context, letterbox, crew);
  } catch (const std::system_error&) {
    return;
  }
  begun.request_stop();
  host->run(settle_time);
}

}  // namespace onceward::detail
