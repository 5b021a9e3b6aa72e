#pragma once

#include <functional>
#include <mutex>
#include <stop_token>

#include "runtime/store/workers/record.hpp"

namespace onceward::detail {

/// Keeps one relay's record in the database for as long as it runs. Thread-safe.
class Presence {
 public:
  Presence(EventId worker, WorkerRecord record) : worker_{worker}, record_{std::move(record)} {}

  [[nodiscard]] const EventId& worker() const { return worker_; }
  [[nodiscard]] WorkerRecord record() const;
  /// The next `keep_up` stores the change, if it is one.
  void change(const std::function<void(WorkerRecord&)>& edit);
  /// Makes the next `keep_up` write, as someone may have deleted the record.
  void doubt();

  /// Writes the record if it has changed, or a beat is due. Throws `StoreError`.
  void keep_up(Backend& backend, Timestamp now, const std::stop_token& stop = {});
  /// Deletes it for good. Throws `StoreError`.
  void leave(Backend& backend);

 private:
  EventId worker_;
  mutable std::mutex mutex_;
  WorkerRecord record_;
  std::optional<WorkerRecord> written_;
  std::optional<Timestamp> written_at_;
  bool has_left_ = false;
};

}  // namespace onceward::detail
