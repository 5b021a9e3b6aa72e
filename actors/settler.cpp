#include <algorithm>
#include <cassert>
#include <map>

#include "actors/common/actor.hpp"

namespace onceward::detail {
namespace {

/// Stores all settlements that have arrived in one transaction. After a failure each of their
/// senders gets transactions of its own, in turns with the rest, so that it holds back nobody.
class SettlerActor final : public ActorOf<SettlerActor> {
 public:
  SettlerActor(Context& context, Port& port, std::size_t index)
      : ActorOf{context, port}, index_{index} {}

  // A crashed predecessor's failure may still be on show.
  void on(Started /*started*/, SteadyTime /*now*/) {
    context_.status.store_worked({StoreUse::settle, index_});
  }

  void on(Settle settle, SteadyTime /*now*/) {
    queues_[settle.sender.id].add(std::move(settle.settlements));
    plan();
  }

  void on(Alarm /*alarm*/, SteadyTime /*now*/) { plan(); }

  void on(Step /*step*/, SteadyTime now) {
    step_is_queued_ = false;
    SteadyTime next_try = SteadyTime::max();
    if (now >= paused_until_ && store_next(now)) return;
    for (const auto& [sender, queue] : queues_) next_try = std::min(next_try, queue.next_try());
    if (!queues_.empty()) port_.set_timer(std::max(next_try, paused_until_));
  }

  void on(TaskDone /*done*/, SteadyTime /*now*/) {
    failures_ = 0;
    for (const ActorId sender : trying_) answer(sender, {queues_.at(sender).stored()});
    go_on();
  }

  void on(TaskFailed failed, SteadyTime now) {
    // Looking for a refused row takes many failures, so only this long a row of them is an outage.
    constexpr std::chrono::seconds outage_time{5};
    if (failures_++ == 0) failing_since_ = began_;
    if (failed.outage || now - failing_since_ >= outage_time) {
      context_.status.store_failed({StoreUse::settle, index_}, failed, failures_);
    }
    if (failed.outage) paused_until_ = now + settle_delay(failures_);
    if (failed.outage || trying_.size() > 1) {
      for (const ActorId sender : trying_) queues_.at(sender).put_back();
    } else {
      note_refusal(trying_.front(), std::move(failed), now);
    }
    go_on();
  }

 private:
  void plan() {
    if (!std::exchange(step_is_queued_, true)) port_.step();
  }

  bool store_next(SteadyTime now) {
    assert(trying_.empty());
    StoreSettlements task;
    const auto take_from = [&](ActorId sender, SettleQueue& queue) {
      const std::span<const Ticketed> taken = queue.take(now);
      for (const Ticketed& each : taken) {
        if (each.feedback) task.feedback.emplace_back(task.settlements.size(), *each.feedback);
        task.settlements.push_back(each.settlement);
      }
      if (!taken.empty()) trying_.push_back(sender);
    };
    // The untroubled senders take their turn together, and after each troubled one.
    const auto take_untroubled = [&] {
      for (auto& [sender, queue] : queues_) {
        if (!queue.is_troubled()) take_from(sender, queue);
      }
      troubled_is_next_ = true;
    };
    if (!troubled_is_next_) take_untroubled();
    auto next = queues_.upper_bound(last_troubled_);
    for (std::size_t left = queues_.size(); left > 0 && trying_.empty(); --left, ++next) {
      if (next == queues_.end()) next = queues_.begin();
      if (!next->second.is_troubled()) continue;
      take_from(last_troubled_ = next->first, next->second);
      troubled_is_next_ = false;
    }
    if (trying_.empty()) take_untroubled();
    if (trying_.empty()) return false;
    began_ = now;
    port_.perform(std::move(task));
    return true;
  }

  void note_refusal(ActorId sender, TaskFailed failed, SteadyTime now) {
    SettleQueue& queue = queues_.at(sender);
    const std::optional<Ticketed> single = queue.refused(now);
    if (!single) return;
    answer(sender, {{single->ticket}, Settled::Fate::refused});
    failed.row = single->settlement.ref.id;
    context_.status.store_failed({StoreUse::settle, index_}, failed, 1);
    if (context_.mode == Mode::drain && queue.failed_retries() + 1 >= drain_failures) {
      context_.status.fail_at_end(failed.error);
      answer(sender, {queue.give_up(), Settled::Fate::given_up});
    }
  }

  void answer(ActorId sender, Settled settled) {
    port_.send(SettleSender{sender}, std::move(settled));
    if (queues_.at(sender).empty()) queues_.erase(sender);
  }

  void go_on() {
    trying_.clear();
    if (std::ranges::none_of(queues_, [](const auto& each) { return each.second.is_troubled(); })) {
      context_.status.store_worked({StoreUse::settle, index_});
    }
    plan();
  }

  std::size_t index_;
  std::map<ActorId, SettleQueue> queues_;  ///< By sender. None is empty.
  std::vector<ActorId> trying_;
  bool step_is_queued_ = false;
  bool troubled_is_next_ = false;
  ActorId last_troubled_{};

  SteadyTime began_{};
  int failures_ = 0;
  SteadyTime failing_since_{};
  SteadyTime paused_until_{};
};

}  // namespace

std::unique_ptr<Actor> make_settler(Context& context, Port& port, std::size_t index) {
  return std::make_unique<SettlerActor>(context, port, index);
}

}  // namespace onceward::detail
