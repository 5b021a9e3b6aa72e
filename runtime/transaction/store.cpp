#include <spdlog/fmt/fmt.h>

#include <onceward/options.hpp>
#include <onceward/store.hpp>
#include <onceward/validate.hpp>

#include "runtime/store/operations_backend.hpp"
#include "runtime/store/upkeep_backend.hpp"
#include "runtime/transaction/transaction_core.hpp"

namespace onceward {
namespace {

void check_outlives(std::string_view whose, Duration receipts, Duration processed) {
  if (receipts > limits::duration) {
    throw InvalidInput{fmt::format("the retention of {} passes the limit of {}", whose,
                                   format_duration(limits::duration))};
  }
  if (receipts <= processed) {
    throw InvalidInput{fmt::format(
        "{} ({}) must outlive processed rows ({}), or an event could be applied twice; keep "
        "receipts longer, or processed rows less long",
        whose, format_duration(receipts), format_duration(processed))};
  }
}

void check(const detail::RetentionSettings& settings) {
  validate(settings.retention);
  for (const auto& [slice, receipts] : settings.slices) {
    if (!receipts) continue;
    check_outlives("the receipts of slice " + slice, *receipts, settings.retention.processed);
  }
}

enum class EmptyKeep : std::uint8_t { changes_nothing, ends_keeping };

void store_retention(detail::StoreCore& core, const Retention& retention, EmptyKeep empty_keep) {
  validate(retention);
  detail::Backend& backend = core.backend();
  // Without the row of the settings, there would be nothing to change.
  if (backend.upkeep().drift(detail::Depth::few_rows).contains(detail::Drift::counters)) {
    backend.upkeep().rebuild(detail::Drift::counters);
  }
  const Timestamp now = backend.operations().now();
  Retention kept = retention;
  for (const detail::WorkerRecord& worker : live_workers(backend, now, core.own_workers())) {
    kept = detail::longer_of(kept, worker.retention.value_or(kept));
  }
  backend.change_retention([&](detail::RetentionSettings& settings) {
    const Retention stored = std::exchange(settings.retention, kept);
    if (retention.keep.empty() && empty_keep == EmptyKeep::changes_nothing) {
      settings.retention.keep = stored.keep;
    }
    check(settings);
  });
  for (const auto& presence : core.ask_for(retention)) presence->keep_up(backend, now);
}

}  // namespace

void validate(const Retention& retention) {
  if (retention.processed < Duration::zero()) {
    throw InvalidInput{"the retention of processed rows cannot be negative"};
  }
  check_outlives("receipts", retention.receipts, retention.processed);
  for (const std::string& pattern : retention.keep) validate_tag_pattern(pattern);
}

AnyTransaction::AnyTransaction(detail::TransactionCore& transaction) noexcept
    : transaction_{&transaction}, open_{transaction.open()} {}

detail::TransactionCore& AnyTransaction::open_core() const {
  if (open_.expired()) {
    throw InvalidInput{
        "the transaction has ended; use it only inside the function that it was passed to, and "
        "call the store's transact for a later write"};
  }
  return *transaction_;
}

EventId AnyTransaction::append(const NewEvent& event) { return append_all({&event, 1}).front().id; }

std::vector<Appended> AnyTransaction::append_all(std::span<const NewEvent> events) {
  return open_core().append(events);
}

bool AnyTransaction::cancel(std::string_view timer) {
  validate_timer(timer);
  return open_core().session().cancel_timer(timer);
}

void AnyTransaction::after_commit(std::function<void()> signal) {
  open_core().after_commit(std::move(signal));
}

void* AnyTransaction::native() const { return open_core().native(); }

void AnyTransaction::run(const detail::Work& work) const { open_core().nested(work); }

void AnyStore::nudge() const { core_->nudge(detail::any_news); }

bool AnyStore::cancel(std::string_view timer) const {
  bool was_in_time = false;
  run([&](detail::TransactionCore& transaction) {
    was_in_time = AnyTransaction{transaction}.cancel(timer);
  });
  return was_in_time;
}

Cleaned AnyStore::cleanup() { return core_->backend().clean({}); }

Retention AnyStore::retention() const { return core_->backend().retention(); }

void AnyStore::set_retention(const Retention& retention) {
  store_retention(*core_, retention, EmptyKeep::changes_nothing);
}

void AnyStore::stop_keeping() {
  Retention stored = retention();
  stored.keep.clear();
  store_retention(*core_, stored, EmptyKeep::ends_keeping);
}

void AnyStore::add_slice(std::string_view slice, std::optional<Duration> receipts) {
  validate_slice(slice);
  const auto keep = [&](detail::RetentionSettings& settings) {
    settings.slices[std::string{slice}] = *receipts;
    check(settings);
  };
  if (receipts) {
    // A dry run, so that a refused retention leaves no table behind.
    detail::RetentionSettings trial{retention()};
    keep(trial);
  }
  run([&](detail::TransactionCore& transaction) { transaction.ensure_slice(slice); });
  if (receipts) core_->backend().change_retention(keep);
}

void AnyStore::around(std::function<void(std::span<NewEvent>, const Next&)> middleware) const {
  core_->add_middleware(std::move(middleware));
}

void AnyStore::run(const detail::Work& work) const { detail::transact(*core_, work); }

}  // namespace onceward
