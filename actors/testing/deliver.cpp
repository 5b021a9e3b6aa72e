// Calls a handler with no row behind it.

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <future>
#include <latch>
#include <onceward/testing.hpp>

#include "actors/testing/doorbell.hpp"
#include "runtime/base/text/text.hpp"
#include "runtime/delivery/config/relay_config.hpp"
#include "runtime/delivery/execution/commit_rule.hpp"
#include "runtime/delivery/execution/epilogue.hpp"
#include "runtime/delivery/execution/flight.hpp"
#include "runtime/delivery/execution/invocation.hpp"
#include "runtime/delivery/report/attempt_log.hpp"
#include "runtime/transaction/cause.hpp"
#include "runtime/transaction/transaction_core.hpp"

namespace onceward::testing {
namespace {

Verdict with_receipt(detail::StoreCore& core, const Delivery& delivery, const detail::Work& work,
                     const detail::Work& first = {}) {
  Verdict verdict{};
  const detail::Work once = [&](detail::TransactionCore& transaction) {
    if (first) first(transaction);
    verdict = detail::once(transaction, delivery.subscriber(), delivery.event().id.str(),
                           [&] { work(transaction); });
  };
  detail::transact(core, once, detail::Purpose::effect);
  return verdict;
}

class ReceiptCommitter final : public detail::CallCommitter {
 public:
  ReceiptCommitter(detail::StoreCore& core, const detail::RelayConfig& config,
                   const detail::AttemptState& state)
      : core_{&core}, config_{&config}, state_{&state} {}

  Verdict commit_call(const Delivery& delivery, const detail::Work& work) override {
    rule_.check(delivery);
    const detail::Work wrapped = [&](detail::TransactionCore& transaction) {
      detail::invoke_commit(*config_, delivery, transaction, work, *state_);
    };
    return with_receipt(*core_, delivery, wrapped, [&](detail::TransactionCore& transaction) {
      rule_.note(transaction, delivery);
    });
  }

 private:
  detail::StoreCore* core_;
  const detail::RelayConfig* config_;
  const detail::AttemptState* state_;
  detail::CommitRule rule_;
};

void tell(detail::Epilogue& epilogue, const detail::Outcome& outcome, const Event& event) {
  epilogue.tell(detail::end_of(outcome), detail::redacted_error(outcome.error, event));
}

/// Gives what the call has to commit, if anything.
detail::Work await_end(detail::Flight& flight, const detail::Env& env, const Poll& poll,
                       detail::Epilogue& epilogue, const Event& event) {
  const auto doorbell = std::make_shared<detail::Doorbell>();
  flight.watch([doorbell] { doorbell->ring(); });
  doorbell->wait(env, flight.deadline(), poll);
  std::optional<detail::Flight::Ending> ending = flight.close();
  if (!ending) {
    flight.stop();
    epilogue.tell(AttemptEnd::Outcome::timed_out, {});
    throw Error{"the handler has not ended its Pending before the deadline"};
  }
  if (ending->outcome.succeeded()) return std::move(ending->effect);
  tell(epilogue, ending->outcome, event);
  throw Error{ending->outcome.error.empty() ? "the handler snoozed the event"
                                            : ending->outcome.error};
}

/// Middleware may change the headers of `event`.
void call_handler(const AnyRelay& relay, std::string_view subscriber, Event& event,
                  const Poll& poll, detail::Epilogue& epilogue) {
  const auto [core, config, health] = detail::Access::parts(relay);
  const auto& all = config->subscribers();
  const auto found = std::ranges::find(all, subscriber, &detail::Subscriber::name);
  const detail::Handler* handler = found == all.end() ? nullptr : found->handler_for(event.tag);
  if (handler == nullptr) {
    throw InvalidInput{fmt::format("the relay has no subscriber {} that handles the tag {}",
                                   detail::excerpt(subscriber), detail::excerpt(event.tag))};
  }
  const Delivery delivery{event, subscriber};
  const detail::AttemptState state{&epilogue};
  const auto invoke = [&, &relay_config = *config](detail::Invocation invocation) {
    invocation.state = &state;
    detail::invoke_wrapped(relay_config, invocation, [&] { handler->invoke(invocation); });
  };
  const detail::Work work = [&](detail::TransactionCore& transaction) {
    invoke({{&delivery, 1}, &transaction});
  };
  ReceiptCommitter committer{*core, *config, state};
  // A store tells a handler's transaction from the application's by its having an abort token.
  const std::stop_source never;
  const detail::SessionOptions options{never.get_token()};
  const detail::ThreadScope scope{*core, options};
  switch (handler->kind) {
    case detail::HandlerKind::sets:
      detail::transact(*core, work, detail::Purpose::effect);
      break;
    case detail::HandlerKind::adds:
      with_receipt(*core, delivery, work);
      break;
    case detail::HandlerKind::calls:
      invoke({{&delivery, 1}, nullptr, &committer});
      break;
    case detail::HandlerKind::calls_async: {
      const auto flight =
          std::make_shared<detail::Flight>(core->backend().shared_env(), found->settings.timeout);
      const Delivery timed{{.stop = flight->stop_token(), .deadline = flight->deadline()},
                           event,
                           subscriber,
                           subscriber};
      invoke({.deliveries = {&timed, 1}, .flight = flight});
      if (const detail::Work effect = await_end(*flight, core->env(), poll, epilogue, event)) {
        committer.commit_call(delivery, effect);
      }
    }
  }
}

void deliver_concurrently(const AnyRelay& relay, std::string_view subscriber, const Event& event) {
  constexpr int threads = 4;
  std::latch start{threads};
  std::vector<std::future<void>> deliveries(threads);
  for (auto& delivery : deliveries) {
    delivery = std::async(std::launch::async, [&] {
      start.arrive_and_wait();
      deliver(relay, subscriber, event);
    });
  }
  for (auto& delivery : deliveries) delivery.get();
}

}  // namespace

AnyTestDelivery::AnyTestDelivery(const AnyStore& store, std::string subscriber, Event event)
    : core_{detail::Access::core(store)},
      subscriber_{std::move(subscriber)},
      event_{std::move(event)} {}

Delivery AnyTestDelivery::delivery() const { return {event_, subscriber_, stop_.get_token()}; }

Verdict AnyTestDelivery::commit_call(const Delivery& delivery, const detail::Work& work) {
  const detail::SessionOptions options{stop_.get_token()};
  const detail::ThreadScope scope{*core_, options};
  const detail::CauseScope cause{{&delivery, 1}, {}};
  return with_receipt(*core_, delivery, work);
}

void deliver(const AnyRelay& relay, std::string_view subscriber, const Event& event,
             const Poll& poll) {
  Event own = event;
  detail::Epilogue epilogue;
  try {
    call_handler(relay, subscriber, own, poll, epilogue);
    epilogue.tell(AttemptEnd::Outcome::succeeded, {});
  } catch (...) {
    tell(epilogue, detail::outcome_of_exception(), own);
    throw;
  }
}

Verification verify_idempotent(const AnyRelay& relay, std::string_view subscriber,
                               const Event& event, const std::function<std::string()>& state,
                               const std::function<void()>& reset) {
  deliver(relay, subscriber, event);
  const std::string expected = state();
  const auto compare = [&](std::string_view repeat) -> Verification {
    const std::string found = state();
    if (found == expected) return {};
    return {false,
            fmt::format("{} is not idempotent: one delivery left the state {}, and {} left {}",
                        detail::excerpt(subscriber), expected, repeat, found)};
  };

  deliver(relay, subscriber, event);
  if (Verification again = compare("a second"); !again) return again;
  deliver_concurrently(relay, subscriber, event);
  if (Verification together = compare("concurrent repeats"); !together || !reset) return together;

  reset();
  Event unseen = event;
  unseen.id = EventId::generate();
  deliver_concurrently(relay, subscriber, unseen);
  return compare("concurrent first deliveries");
}

}  // namespace onceward::testing
