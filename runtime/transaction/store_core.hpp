#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "runtime/store/backend.hpp"
#include "runtime/store/workers/presence.hpp"

namespace onceward::detail {

/// What may be new in a database.
struct News {
  bool events = false;
  bool timers = false;
};

inline constexpr News new_events{.events = true};
inline constexpr News any_news{.events = true, .timers = true};

/// What the copies of a `Store` and its relays share. Thread-safe.
class StoreCore {
 public:
  explicit StoreCore(std::unique_ptr<Backend> backend) : backend_{std::move(backend)} {}

  [[nodiscard]] Backend& backend() const { return *backend_; }
  [[nodiscard]] const Env& env() const { return backend_->env(); }

  /// Calls `wake` at each `wake` of the core until it is destroyed. `wake` must not block.
  class Listener {
   public:
    Listener(StoreCore& core, std::function<void(News)> wake);
    Listener(const Listener&) = delete;
    Listener& operator=(const Listener&) = delete;
    ~Listener();

   private:
    StoreCore* core_;
    std::list<std::function<void(News)>>::iterator entry_;
  };

  /// Wakes the relays of this process.
  void wake(News news) const;
  /// Wakes those of other processes too.
  void nudge(News news = new_events) const;

  using Middleware = std::function<void(std::span<NewEvent>, const Next&)>;
  /// The outermost first. Null if there is none.
  [[nodiscard]] std::shared_ptr<const std::vector<Middleware>> middleware() const;
  void add_middleware(Middleware middleware);

  /// The slices whose receipts tables are known to be committed.
  [[nodiscard]] bool knows_slice(std::string_view slice) const;
  void note_slice(std::string slice);
  void forget_slices();

  /// The name that a subscriber's receipts and idempotency keys go by. It is the given one, unless
  /// a relay of this store has recorded a renamed subscriber under it.
  [[nodiscard]] std::string first_name(std::string_view subscriber) const;
  void note_first_name(const std::string& subscriber, std::string first_name);

  /// From now on the presence tells of the retention that this program asks for.
  void add_presence(const std::shared_ptr<Presence>& presence);
  /// The ids of those presences.
  [[nodiscard]] std::vector<EventId> own_workers() const;
  /// Gives the presences of the relays that are running, whose records it has changed.
  std::vector<std::shared_ptr<Presence>> ask_for(const Retention& retention);

  /// Whether a relay that started here has found the database fit in the last minute. That spares
  /// a loop of drains most of the checks.
  [[nodiscard]] bool was_just_checked() const;
  void note_checked();

 private:
  std::unique_ptr<Backend> backend_;
  mutable std::mutex mutex_;
  std::list<std::function<void(News)>> listeners_;
  std::shared_ptr<const std::vector<Middleware>> middleware_;
  std::set<std::string, std::less<>> slices_;
  std::map<std::string, std::string, std::less<>> first_names_;
  std::vector<std::weak_ptr<Presence>> presences_;
  std::optional<Retention> asked_;
  SteadyTime checked_until_ = SteadyTime::min();
};

}  // namespace onceward::detail
