#include "tests/sim/app/middleware.hpp"

#include <algorithm>

namespace onceward::sim {
namespace {

thread_local const Attempt<sqlite::Driver>* innermost_attempt = nullptr;

class AttemptScope {
 public:
  explicit AttemptScope(const Attempt<sqlite::Driver>& attempt)
      : outer_{std::exchange(innermost_attempt, &attempt)} {}
  AttemptScope(const AttemptScope&) = delete;
  AttemptScope& operator=(const AttemptScope&) = delete;
  ~AttemptScope() { innermost_attempt = outer_; }

 private:
  const Attempt<sqlite::Driver>* outer_;
};

}  // namespace

void wrap_attempts(World& world, Relay<sqlite::Driver>& relay) {
  if (!world.plan.has_middleware) return;
  relay.around([&world](const Attempt<sqlite::Driver>& attempt, const Next& next) {
    const AttemptScope scope{attempt};
    try {
      next();
    } catch (...) {
      // The attempt must fail even if its middleware hides the error.
      if (world.random.chance(0.5)) throw;
    }
  });
}

void check_wrapped(const World& world, const std::vector<const Delivery*>& deliveries,
                   const sqlite::Transaction* tx, Wrapped what) {
  if (!world.plan.has_middleware) return;
  const auto is_same = [](const Delivery& left, const Delivery* right) {
    return left.event().id == right->event().id && left.subscriber() == right->subscriber();
  };
  const Attempt<sqlite::Driver>* attempt = innermost_attempt;
  if (attempt != nullptr && std::ranges::equal(attempt->deliveries(), deliveries, is_same) &&
      attempt->is_commit() == (what == Wrapped::commit) &&
      (attempt->transaction() == nullptr) == (tx == nullptr)) {
    return;
  }
  const std::string name = name_of(number_of(deliveries.front()->event()));
  world.trace.fail("the middleware does not wrap the attempt of " + name, {name});
}

}  // namespace onceward::sim
