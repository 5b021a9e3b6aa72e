#include <algorithm>
#include <array>
#include <onceward/operations.hpp>
#include <set>

#include "runtime/base/text/text.hpp"
#include "runtime/delivery/death_notice.hpp"
#include "runtime/operations/selection.hpp"
#include "runtime/store/timer_backend.hpp"
#include "runtime/transaction/transaction_core.hpp"

namespace onceward {
namespace {

using namespace detail;

/// Deletes all that an erasure selects, in batches that each commit by themselves.
class Eraser {
 public:
  Eraser(const AnyStore& store, const Erasure& erasure, const Progress& progress)
      : store_{&store}, erasure_{&erasure}, progress_{&progress} {
    if (erasure.ids.only) events_.insert(erasure.ids.only->begin(), erasure.ids.only->end());
  }

  // While a pass runs, workers may copy a row, tell of its death, fire a timer or commit a
  // handler's new one. The next pass finds those. The bound is for an application that goes on
  // appending.
  Erased run() {
    constexpr int most_passes = 10;
    for (int pass = 0; pass < most_passes && !is_stopped(); ++pass) {
      was_fruitful_ = false;
      erase_timers();
      erase_events();
      // A notice has the group of the event that died, and so is among those rows.
      if (!erasure_->group) erase_notices();
      if (!was_fruitful_) return erased_;
    }
    erased_.outrun = !is_stopped();
    return erased_;
  }

 private:
  [[nodiscard]] Backend& backend() const { return backend_of(*store_); }
  [[nodiscard]] bool is_stopped() const { return progress_->stop.stop_requested(); }

  /// A delete can lose a deadlock with a claim.
  template <class Delete>
  std::int64_t with_retries(const Delete& attempt) {
    std::int64_t deleted = 0;
    retry_contention(backend().env(), [&](bool& began) {
      began = true;
      deleted = attempt();
    });
    return deleted;
  }

  void erase_timers() {
    for (std::size_t timers = rows_per_batch; timers == rows_per_batch && !is_stopped();) {
      timers = with_retries([&] { return backend().timers().erase(*erasure_, rows_per_batch); });
      erased_.timers += static_cast<std::int64_t>(timers);
      was_fruitful_ |= timers > 0;
    }
  }

  void erase_events() {
    const Selection selection{.ids = erasure_->ids, .key = erasure_->key, .group = erasure_->group};
    walk(backend().operations(), selection, all_rows, [&](const StoredRow& stored) {
      if (erasure_->key) events_.insert(stored.row.id);
      if (stored.row.key) keys_.insert(*stored.row.key);
      add(stored.place.id);
      return !is_stopped();
    });
    flush();
  }

  void erase_notices() {
    std::optional<Place> after;
    for (bool more = true; more && !is_stopped();) {
      const std::vector<StoredNotice> notices =
          backend().operations().notices(after, rows_per_batch);
      more = notices.size() == rows_per_batch;
      for (const StoredNotice& notice : notices) {
        after = notice.place;
        const auto [event, key] = deceased_of(notice);
        if ((event && events_.contains(*event)) || (key && key == erasure_->key))
          add(notice.place.id);
      }
    }
    flush();
  }

  void add(const EventId& row) {
    rows_.push_back(row);
    if (rows_.size() == rows_per_batch) flush();
  }

  void flush() {
    if (rows_.empty() || is_stopped()) return;
    const std::vector<std::string> keys{keys_.begin(), keys_.end()};
    erased_.rows += with_retries([&] { return backend().operations().erase(rows_, keys); });
    rows_.clear();
    keys_.clear();
    was_fruitful_ = true;
    store_->nudge();
    if (progress_->report) progress_->report(erased_.rows);
  }

  const AnyStore* store_;
  const Erasure* erasure_;
  const Progress* progress_;
  std::set<EventId> events_;    ///< Those whose notices are to go.
  std::vector<EventId> rows_;   ///< The next batch,
  std::set<std::string> keys_;  ///< and its ordering keys.
  Erased erased_;
  bool was_fruitful_ = false;
};

}  // namespace

void validate(const Erasure& erasure) {
  const auto& [ids, key, group] = erasure;
  if (std::ranges::count(std::array{ids.only.has_value(), key.has_value(), group.has_value()},
                         true) != 1) {
    throw InvalidInput{"erase needs exactly one of these: the ids of events, a key or a group"};
  }
  if (key) check_name("ordering key", *key);
  if (group) check_name("group", *group);
}

Erased Operations::erase(const Erasure& erasure, const Progress& progress) {
  validate(erasure);
  if (ThreadScope::has_transaction(*Access::core(store_))) {
    throw InvalidInput{
        "erase commits by itself, and would wait for the transaction that it was called in; call "
        "it outside that, as from a `calls` handler"};
  }
  return Eraser{store_, erasure, progress}.run();
}

}  // namespace onceward
