#include "runtime/delivery/sizing.hpp"

#include <algorithm>
#include <utility>

namespace onceward::detail {

using namespace std::chrono_literals;

namespace {

// Whether a batch is too slow, though it cannot shrink or though shrinking has saved little.
bool has_fixed_cost(Sizing::Batch batch, const std::optional<Sizing::Batch>& before,
                    const Sizing& sizing, const Capacity& capacity) {
  if (batch.elapsed <= assignment_time(sizing, capacity)) return false;
  return batch.events == 1 ||
         (before && 2 * batch.events <= before->events && 4 * batch.elapsed > 3 * before->elapsed);
}

Sizing::Claims claims_after(std::chrono::nanoseconds elapsed, const Capacity& capacity) {
  const bool ahead = capacity.claims_ahead && elapsed <= 100ms;
  return ahead ? Sizing::Claims::ahead : Sizing::Claims::for_free_runners;
}

}  // namespace

Capacity capacity_of(const Subscriber& subscriber, const Tuning& tuning) {
  const Settings& settings = subscriber.settings;
  const bool is_async = subscriber.has(HandlerKind::calls_async);
  const std::size_t blocking =
      subscriber.has(HandlerKind::calls)
          ? settings.concurrency
          : std::min(settings.concurrency, tuning.transactions_per_subscriber);
  Capacity capacity{.runners = is_async ? settings.concurrency : blocking,
                    .blocking_runners = blocking,
                    .committers = std::min(bounds::committers, tuning.transactions_per_subscriber),
                    .stuck_limit = stuck_limit(is_async ? blocking : settings.concurrency),
                    .claims_ahead = tuning.claims_ahead,
                    .always_gathers_settlements = tuning.always_gathers_settlements};
  if (is_async) capacity.first.claims = Sizing::Claims::for_free_runners;
  const bool shares_commits = !subscriber.calls_outside() && settings.shared_commit;
  // A shared commit takes as long for one event as for many, and so does the wait for a thread or a
  // core. Were that counted, a slow disk or a busy machine would make assignments small and costly.
  capacity.sized_by_handlers = shares_commits || !subscriber.holds_transactions();
  const bool batches = subscriber.takes_batches();
  if (batches) {
    capacity.batch_timeout = settings.timeout;
    capacity.most_assignment_events = settings.max_batch;
    capacity.first.assignment_events = std::min(bounds::first_claim_rows, settings.max_batch);
  }
  if (batches && subscriber.handlers.front().is_sql) {
    capacity.assignment_time = tuning.shared_commit_time;
  } else if (batches || tuning.long_assignments) {
    // A batch is worth waiting for: much of its time is the same whatever its size.
    capacity.assignment_time = std::clamp<Duration>(settings.timeout / 10, 1ms, 1s);
  } else if (!capacity.sized_by_handlers) {
    // A transaction for each event is slow, so 20 ms of them would not be worth a claim.
    capacity.assignment_time = 60ms;
  }
  if (shares_commits && tuning.first_shared_assignment) {
    capacity.first = {std::min(*tuning.first_shared_assignment, capacity.most_assignment_events),
                      Sizing::Claims::for_free_runners};
  }
  return capacity;
}

std::chrono::nanoseconds assignment_time(const Sizing& sizing, const Capacity& capacity) {
  return std::max<std::chrono::nanoseconds>(capacity.assignment_time, sizing.batch_time);
}

Sizing next_sizing(Sizing sizing, std::size_t events, std::chrono::nanoseconds elapsed,
                   const Capacity& capacity) {
  const std::optional<Sizing::Batch> before = std::exchange(sizing.too_slow, std::nullopt);
  if (const auto timeout = capacity.batch_timeout; timeout && elapsed >= *timeout) {
    sizing.batch_time = {};
  } else if (timeout && has_fixed_cost({events, elapsed}, before, sizing, capacity)) {
    sizing.batch_time = std::min(2 * elapsed, (elapsed + *timeout) / 2);
    if (before) sizing.assignment_events = std::max(sizing.assignment_events, before->events);
  }

  const std::chrono::nanoseconds time = assignment_time(sizing, capacity);
  const std::size_t fitting = events * time / std::max(elapsed, 1ns);
  std::size_t wanted = fitting;
  if (elapsed <= time) {
    // One that ends in time never shrinks the next: fixed costs make a small one seem slow.
    wanted = std::max(sizing.assignment_events, std::min(fitting, 4 * events));
  } else if (capacity.batch_timeout) {
    // By half at least, so that it shows whether shrinking helps.
    wanted = std::min(fitting, events / 2);
    sizing.too_slow = {events, elapsed};
  }
  if (elapsed <= capacity.assignment_time && events >= sizing.assignment_events) {
    sizing.batch_time = {};
  }
  sizing.assignment_events = std::clamp<std::size_t>(wanted, 1, capacity.most_assignment_events);
  sizing.claims = claims_after(elapsed, capacity);
  return sizing;
}

Sizing sizing_for_calls(std::chrono::nanoseconds call_time, const Capacity& capacity) {
  const std::size_t fitting = capacity.assignment_time / std::max(call_time, 1ns);
  return {std::clamp<std::size_t>(fitting, 1, capacity.most_assignment_events),
          claims_after(call_time, capacity)};
}

std::size_t prompt_rows(const Sizing& sizing, const Load& load) {
  const std::size_t rows = load.free_runners * sizing.assignment_events;
  return std::min(bounds::claim_rows, rows - std::min(rows, load.queued));
}

std::size_t claim_size(const Sizing& sizing, const Load& load, const Capacity& capacity) {
  if (load.bytes >= bounds::held_bytes || load.unsettled >= bounds::unsettled_rows) return 0;
  const auto room = [](std::size_t limit, std::size_t used) {
    return limit - std::min(limit, used);
  };
  const std::size_t held = load.queued + load.running;
  if (sizing.claims == Sizing::Claims::first) {
    const std::size_t first = bounds::first_claim_rows;
    return std::min(first, room(std::max(first, capacity.runners), held));
  }
  if (sizing.claims == Sizing::Claims::for_free_runners) return prompt_rows(sizing, load);
  // Two full claims may be held. Less than half of one is not worth the trip to the database.
  const std::size_t full =
      std::min(bounds::claim_rows, capacity.runners * sizing.assignment_events);
  const std::size_t wanted = std::min(full, room(std::max(2 * full, capacity.runners), held));
  return 2 * wanted >= full ? wanted : 0;
}

bool gathers_settlements(const Sizing& sizing, const Capacity& capacity) {
  constexpr std::size_t least_events = 100;
  return capacity.always_gathers_settlements ||
         (sizing.claims == Sizing::Claims::ahead && sizing.assignment_events >= least_events);
}

std::size_t stuck_limit(std::size_t concurrency) {
  return 2 * std::max<std::size_t>(concurrency, 10);
}

}  // namespace onceward::detail
