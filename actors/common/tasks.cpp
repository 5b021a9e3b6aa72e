#include "actors/common/tasks.hpp"

#include <algorithm>

#include "actors/common/start.hpp"
#include "runtime/delivery/execution/flight.hpp"
#include "runtime/operations/subscribers/catch_up.hpp"

namespace onceward::detail {
namespace {

TaskFailed current_failure(const Error& error) { return {std::current_exception(), error.what()}; }

TaskFailed current_refusal(const Error& refusal) {
  TaskFailed failed = current_failure(refusal);
  failed.refused = true;
  return failed;
}

struct Performer {
  StoreCore& core;
  Context& context;
  Deadlines deadlines;

  Message operator()(RecordSubscribers /*task*/) const {
    try {
      prepare_to_claim(core, context);
      return TaskDone{};
    } catch (const InvalidInput& refusal) {
      return current_refusal(refusal);
    } catch (const UnfitDatabase& refusal) {
      return current_refusal(refusal);
    }
  }

  Message operator()(MakeClaim& task) const {
    for (Demand& demand : task.request.demands) {
      if (demand.consumer) demand.consumer = core.first_name(demand.subscriber);
    }
    context.reporter.observer().await_room(task.request.stop);
    core.env().reach(Failpoint::before_claim);
    Claim claim = core.backend().claim(task.request);
    // A test's clock stands still, so a rate could neither be waited for nor give a row another
    // turn.
    if (core.env().instruments().manual_time()) {
      for (auto& [demand, passage] : claim.passages) {
        passage = {
            .kept_back = passage.kept_back, .held = passage.held, .on_ramp = passage.on_ramp};
      }
    }
    core.env().reach(Failpoint::after_claim);
    if (task.fires_timers && claim.rows.empty() && !claim.moved) {
      claim.moved = fire_all(core, context.config->log(), task.request.stop);
    }
    return claim;
  }

  Message operator()(RouteKeyed /*task*/) const {
    try {
      while (!context.halt.stop_requested() && core.backend().route_keyed(bounds::claim_bytes)) {
      }
    } catch (const StoreError&) {
      // Ignored: claims route these rows too, and report what fails.
    }
    context.routing = false;
    return TaskDone{};
  }

  Message operator()(FireTimers& task) const {
    return fire_some(core, context.config->log(), std::move(task.cursor), context.halt.get_token());
  }

  Message operator()(StoreSettlements& task) const {
    core.env().reach(Failpoint::before_settle);
    std::vector<Settlement>& settlements = task.settlements;
    const bool changes_flow = heed(core.backend(), *context.config, task.feedback, settlements);
    for (std::size_t erased = 0; const auto& [place, feedback] : task.feedback) {
      const auto own = settlements.begin() + static_cast<std::ptrdiff_t>(place - erased);
      feedback.amend(*own);
      if (!feedback.is_committed) continue;
      settlements.erase(own);
      ++erased;
    }
    if (!settlements.empty()) core.backend().settle(settlements);
    core.env().reach(Failpoint::after_settle);
    // A released row is due at once, for any process. So is a dead letter's event. Others also
    // learn of a hold by their next claim, and can use the permits of a relay that claims no more.
    const auto makes_work = [](const Settlement& each) {
      return each.action == Settlement::Action::release || !each.notices.empty();
    };
    if (changes_flow || context.stopping.stop_requested() ||
        std::ranges::any_of(settlements, makes_work)) {
      core.nudge();
    }
    return TaskDone{};
  }

  Message operator()(RenewLeases& task) const {
    const SteadyTime began = core.env().now();
    Unrenewed unrenewed = core.backend().renew(task.leases);
    return Renewed{std::move(task.leases), std::move(unrenewed), began};
  }

  Message operator()(Clean /*task*/) const {
    return core.backend().clean(context.halt.get_token());
  }

  Message operator()(MakeRound /*task*/) const {
    context.patrol.make_round(core);
    return TaskDone{};
  }

  Message operator()(Leave /*task*/) const {
    context.presence->leave(core.backend());
    return TaskDone{};
  }

  Message operator()(CatchUp task) const {
    const std::string& name = context.config->subscribers()[task.subscriber].name;
    return CaughtUp{catch_up(core, name, context.halt.get_token())};
  }

  Message operator()(const Watch& task) const {
    bool worked = false;
    const auto changed = [&] {
      worked = true;
      core.wake(any_news);
    };
    try {
      core.backend().watch(changed, task.stop);
      return TaskDone{};
    } catch (const StoreError& error) {
      return WatchFailed{error.what(), worked};
    }
  }

  Message operator()(Execute& task) const {
    const RelayConfig& config = *context.config;
    try {
      execute(core, config, config.subscribers()[task.subscriber], *task.assignment,
              context.subscribers[task.subscriber].streak, deadlines, context.stopping.get_token());
    } catch (...) {
      task.assignment->finish();
      throw;
    }
    task.assignment->finish();
    return Done{std::move(task.assignment)};
  }

  Message operator()(const Interrupt& task) const {
    if (task.whom == Interrupt::Whom::store) {
      task.assignment->abort_transaction();
    } else {
      task.assignment->stop_handler(core.env());
    }
    return TaskDone{};
  }

  Message operator()(const StopFlight& task) const {
    task.flight->stop();
    return TaskDone{};
  }

  Message operator()(AnnounceStop /*task*/) const {
    context.stopping.request_stop();
    return TaskDone{};
  }
};

}  // namespace

Message perform(Task task, StoreCore& core, Context& context, Deadlines deadlines) {
  try {
    return std::visit(Performer{core, context, deadlines}, task);
  } catch (const StoreError& error) {
    TaskFailed failed = current_failure(error);
    failed.outage = is_transient(error) && !is_contention(error);
    return failed;
  }
}

}  // namespace onceward::detail
