// A rebuild holds the subscriber, fences its handlers out, resets it in one commit, and then makes
// its rows pending in batches. Each step leaves a state from which any worker can go on or back.

#include "runtime/operations/subscribers/rebuilding.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>

#include "runtime/base/text/text.hpp"
#include "runtime/event/names.hpp"
#include "runtime/operations/selection.hpp"
#include "runtime/operations/subscribers/catch_up.hpp"
#include "runtime/transaction/transaction_core.hpp"

namespace onceward::detail {
namespace {

using Rebuild = Registry::Rebuild;

/// Each further try means that another process has changed the registry meanwhile.
constexpr int most_resets = 100;
constexpr Duration wait_for_lock = std::chrono::milliseconds{200};

void check_kind(OperationsBackend& backend, const Registry& registry, const std::string& name) {
  const auto known = registry.subscribers.find(name);
  if (known == registry.subscribers.end()) refuse_unknown_subscriber(backend, name);
  const std::optional<bool>& can_rebuild = known->second.can_rebuild;
  if (!can_rebuild) {
    throw InvalidInput{
        fmt::format("it is not known whether the subscriber {} calls outside; start its worker "
                    "once, and try again",
                    excerpt(name))};
  }
  if (*can_rebuild) return;
  throw InvalidInput{fmt::format(
      "the subscriber {} {}, which no reset can undo; only one whose handlers are all sets or adds "
      "can be rebuilt. To send events again, use `onceward replay`",
      excerpt(name), name.ends_with(on_dead_suffix) ? "compensates" : "calls outside")};
}

void check_history(OperationsBackend& backend, const Recipient& recipient, bool partial) {
  const std::optional<Timestamp> gone_until = backend.cleanup_marks(recipient).rows_cleaned;
  if (!gone_until || partial) return;
  throw InvalidInput{fmt::format(
      "cleanup has deleted events of the subscriber {}, appended up to {}, so a rebuild would lack "
      "them; to go ahead without them, give --partial. To keep its events from now on, list their "
      "tags as `keep` under [retention]",
      excerpt(recipient.name), format_time(*gone_until))};
}

// If this fails too, the subscriber's next worker does it.
void call_off(OperationsBackend& backend, const std::string& name) {
  try {
    const Registry registry = backend.registry();
    if (registry.rebuild_of(name) == Rebuild::held) backend.end_rebuild(name, registry.version);
  } catch (const StoreError&) {
    // Ignored: the caller needs the first error.
  }
}

/// False if another process has changed the registry, and so perhaps ended the hold.
bool try_reset(StoreCore& core, const std::string& name, const Work& reset, bool partial) {
  OperationsBackend& backend = core.backend().operations();
  const Registry registry = backend.registry();
  const Recipient recipient = registry.recipient(name);
  check_kind(backend, registry, name);
  check_history(backend, recipient, partial);
  if (const auto* rename = registry.move_to(name)) finish_rename(backend, *rename, {});

  Registry::Version version = registry.version;
  try {
    backend.hold(name, version);
    version = Registry::Version{static_cast<std::int64_t>(version) + 1};
    retry_contention(core.env(), [&](bool& began) {
      began = true;
      backend.fence_out(name);
    });
    check_history(backend, recipient, partial);
    transact(core, [&](TransactionCore& transaction) {
      transaction.ensure_slice(slice_of(recipient.first_name));
      transaction.session().reset_subscriber(recipient, version);
      reset(transaction);
    });
    return true;
  } catch (...) {
    if (backend.registry().version != version) return false;
    call_off(backend, name);
    core.nudge();
    throw;
  }
}

/// Makes a pending row for each retained event. It stops early at `progress.stop`.
Rebuilt make_all_pending(StoreCore& core, const Registry& registry, const std::string& name,
                         const Progress& progress) {
  OperationsBackend& backend = core.backend().operations();
  std::optional<EventId> after;
  do {
    after = backend.redeliver(name, after, rows_per_batch);
  } while (after && !progress.stop.stop_requested());

  const auto skip = [](const Replayable& event, const CleanupMarks&) -> Skip {
    if (event.own_rows > 0) return &Replayed::delivered;
    return event.discarded ? &Replayed::discarded : nullptr;
  };
  HistoryRequest request{{.rows = Selection::Rows::routed}, registry.recipient(name), skip};
  const auto own = std::ranges::find(registry.catch_ups, name, &Registry::CatchUp::subscriber);
  request.catch_up_due = own != registry.catch_ups.end() ? own->due : backend.now();
  request.had_until = backend.cleanup_marks(request.recipient).rows_cleaned;
  const Replayed copied = copy_history(core, request, progress);
  return {copied.replayed + copied.delivered + copied.unfinished, copied.discarded,
          request.had_until};
}

}  // namespace

std::optional<Rebuilt> finish_rebuild(StoreCore& core, const std::string& subscriber,
                                      const Progress& progress) {
  OperationsBackend& backend = core.backend().operations();
  Rebuilt rebuilt;
  while (!progress.stop.stop_requested()) {
    const Registry registry = backend.registry();
    const Rebuild state = registry.rebuild_of(subscriber);
    if (state == Rebuild::none) return rebuilt;
    try {
      if (state == Rebuild::reset) rebuilt = make_all_pending(core, registry, subscriber, progress);
      if (progress.stop.stop_requested()) break;
      backend.end_rebuild(subscriber, registry.version);
      core.nudge();
      return rebuilt;
    } catch (const Contention&) {
      core.env().sleep(wait_for_lock, progress.stop);
    } catch (const StoreError&) {
      if (backend.registry().version == registry.version) throw;
    }
  }
  return std::nullopt;
}

Rebuilt rebuild(const AnyStore& store, const std::string& subscriber, const Work& reset,
                const RebuildOptions& options) {
  StoreCore& core = *Access::core(store);
  for (int tries = 0; tries < most_resets; ++tries) {
    if (!try_reset(core, subscriber, reset, options.partial)) continue;
    return finish_rebuild(core, subscriber, options.progress).value_or(Rebuilt{});
  }
  throw Contention{"other processes keep changing the subscribers; try again"};
}

}  // namespace onceward::detail
