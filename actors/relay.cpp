#include <mutex>
#include <onceward/relay.hpp>

#include "actors/caf/run.hpp"
#include "actors/common/start.hpp"
#include "runtime/transaction/store_core.hpp"

namespace onceward {

using detail::Context;

class AnyRelay::State {
 public:
  State(const AnyStore& store, RelayOptions options)
      : core_{detail::Access::core(store)},
        config_{std::make_shared<const detail::RelayConfig>(
            std::move(options), core_->backend().tuning(), core_->backend().shared_env())} {}

  template <class... Parts>
  void add(Parts&&... parts) {
    const std::scoped_lock lock{lifecycle_, view_->mutex};
    if (is_running()) {
      throw InvalidInput{
          "the relay is running; add its subscribers and middleware before you start it"};
    }
    // A handler that is still stuck from an earlier run goes on reading the old config.
    auto config = std::make_shared<detail::RelayConfig>(*config_);
    config->add(std::forward<Parts>(parts)...);
    config_ = std::move(config);
  }

  detail::SharedContext start(detail::Mode mode) {
    const std::scoped_lock lock{lifecycle_};
    if (is_running()) throw InvalidInput{"the relay is running already; stop it first"};
    run_.reset();
    auto context = std::make_shared<Context>(config_, core_->backend().shared_env(), mode);
    try {
      prepare_to_claim(*core_, *context);
    } catch (const StoreError& error) {
      if (!detail::is_transient(error)) throw;
      context->status.store_failed({detail::StoreUse::claim}, {.what = error.what()}, 1);
    }
    core_->add_presence(context->presence);
    run_.emplace(core_, context);
    const std::scoped_lock view{view_->mutex};
    view_->stopper = run_->stopper();
    return view_->context = context;
  }

  void request_stop(std::function<void(Stopped)> stopped) const {
    std::unique_lock lock{view_->mutex};
    const std::shared_ptr<detail::Stopper> stopper = view_->stopper;
    lock.unlock();
    if (stopper) stopper->request();
    if (stopped) stopper ? stopper->then(std::move(stopped)) : stopped({});
  }

  /// With `only`, leaves any other run alone.
  Stopped stop(const detail::SharedContext& only = nullptr) {
    const std::scoped_lock lock{lifecycle_};
    if (!run_ || (only && only != view_->context)) return {};
    run_.reset();
    return {view_->context->abandoned};
  }

  [[nodiscard]] Health health() const { return view_->health(); }

  [[nodiscard]] detail::RelayParts parts() const {
    const std::scoped_lock lock{view_->mutex};
    return {core_, config_, [weak = std::weak_ptr{view_}] {
              const auto view = weak.lock();
              return view ? view->health() : Health{};
            }};
  }

 private:
  /// What can be read without waiting for a start or a stop.
  struct View {
    [[nodiscard]] Health health() const {
      const std::scoped_lock lock{mutex};
      return context ? context->health() : Health{};
    }

    mutable std::mutex mutex;
    detail::SharedContext context;
    std::shared_ptr<detail::Stopper> stopper;
  };

  [[nodiscard]] bool is_running() const {
    return run_ && view_->context->status.phase() < detail::Phase::over;
  }

  // Whoever changes the config or the context holds both this and the view's mutex.
  std::mutex lifecycle_;
  std::shared_ptr<View> view_ = std::make_shared<View>();
  std::shared_ptr<detail::StoreCore> core_;
  std::shared_ptr<const detail::RelayConfig> config_;
  std::optional<detail::Run> run_;
};

AnyRelay::AnyRelay(const AnyStore& store, RelayOptions options)
    : state_{std::make_unique<State>(store, std::move(options))} {}

AnyRelay::AnyRelay(AnyRelay&& other) noexcept = default;
AnyRelay& AnyRelay::operator=(AnyRelay&& other) noexcept = default;
AnyRelay::~AnyRelay() = default;

void AnyRelay::start() { state_->start(detail::Mode::continuous); }

Stopped AnyRelay::stop() { return state_->stop(); }

void AnyRelay::request_stop(std::function<void(Stopped)> stopped) {
  state_->request_stop(std::move(stopped));
}

Drained AnyRelay::drain_once(const std::stop_token& interrupt) {
  if (parts().config->subscribers().empty()) return {};
  const detail::SharedContext context = state_->start(detail::Mode::drain);
  context->status.await(detail::Phase::ending, detail::SteadyTime::max(), interrupt);
  state_->stop(context);
  context->status.rethrow_failure();
  return context->reporter.totals();
}

Health AnyRelay::health() const { return state_->health(); }

detail::RelayParts AnyRelay::parts() const { return state_->parts(); }

void AnyRelay::add_middleware(detail::AttemptMiddleware middleware) {
  state_->add(std::move(middleware));
}

detail::AddHandler AnyRelay::adder(std::string subscriber, SubscriberOptions options) {
  return [state = state_.get(), subscriber = std::move(subscriber), options = std::move(options)](
             detail::Handler handler) { state->add(subscriber, options, std::move(handler)); };
}

}  // namespace onceward
