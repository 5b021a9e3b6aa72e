#include "runtime/store/workers/presence.hpp"

#include "runtime/store/backend.hpp"
#include "runtime/store/upkeep_backend.hpp"

namespace onceward::detail {
namespace {

/// A worker counts as alive until it has missed this many.
constexpr int beats_of_a_life = 3;

}  // namespace

WorkerRecord Presence::record() const {
  const std::scoped_lock lock{mutex_};
  return record_;
}

void Presence::change(const std::function<void(WorkerRecord&)>& edit) {
  const std::scoped_lock lock{mutex_};
  edit(record_);
}

void Presence::doubt() {
  const std::scoped_lock lock{mutex_};
  written_.reset();
}

// No lock is held during a write. So whoever has written looks again at what changed meanwhile.
void Presence::keep_up(Backend& backend, Timestamp now, const std::stop_token& stop) {
  const Duration interval = backend.tuning().beat_interval;
  std::unique_lock lock{mutex_};
  const bool is_fresh = written_at_ && *written_at_ <= now && now < *written_at_ + interval;
  if (has_left_ || (is_fresh && written_ == record_)) return;
  for (written_.reset(); !has_left_ && written_ != record_;) {
    WorkerRecord record = record_;
    lock.unlock();
    backend.upkeep().beat({worker_, now + beats_of_a_life * interval, record.json()}, now, stop);
    lock.lock();
    written_ = std::move(record);
    written_at_ = now;
  }
  if (!has_left_) return;
  lock.unlock();
  backend.upkeep().leave(worker_);
}

void Presence::leave(Backend& backend) {
  std::unique_lock lock{mutex_};
  has_left_ = true;
  if (!written_at_) return;
  lock.unlock();
  backend.upkeep().leave(worker_);
}

}  // namespace onceward::detail
