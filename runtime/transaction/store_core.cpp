#include "runtime/transaction/store_core.hpp"

#include "runtime/event/names.hpp"

namespace onceward::detail {

StoreCore::Listener::Listener(StoreCore& core, std::function<void(News)> wake) : core_{&core} {
  const std::scoped_lock lock{core_->mutex_};
  entry_ = core_->listeners_.insert(core_->listeners_.end(), std::move(wake));
}

StoreCore::Listener::~Listener() {
  const std::scoped_lock lock{core_->mutex_};
  core_->listeners_.erase(entry_);
}

void StoreCore::wake(News news) const {
  const std::scoped_lock lock{mutex_};
  for (const auto& listener : listeners_) listener(news);
}

void StoreCore::nudge(News news) const {
  wake(news);
  backend_->announce();
}

std::shared_ptr<const std::vector<StoreCore::Middleware>> StoreCore::middleware() const {
  const std::scoped_lock lock{mutex_};
  return middleware_;
}

void StoreCore::add_middleware(Middleware middleware) {
  const std::scoped_lock lock{mutex_};
  std::vector<Middleware> all = middleware_ ? *middleware_ : std::vector<Middleware>{};
  all.push_back(std::move(middleware));
  middleware_ = std::make_shared<const std::vector<Middleware>>(std::move(all));
}

bool StoreCore::knows_slice(std::string_view slice) const {
  const std::scoped_lock lock{mutex_};
  return slice == default_slice || slices_.contains(slice);
}

void StoreCore::note_slice(std::string slice) {
  const std::scoped_lock lock{mutex_};
  slices_.insert(std::move(slice));
}

void StoreCore::forget_slices() {
  const std::scoped_lock lock{mutex_};
  slices_.clear();
}

std::string StoreCore::first_name(std::string_view subscriber) const {
  const std::scoped_lock lock{mutex_};
  const auto found = first_names_.find(subscriber);
  return found == first_names_.end() ? std::string{subscriber} : found->second;
}

void StoreCore::note_first_name(const std::string& subscriber, std::string first_name) {
  const std::scoped_lock lock{mutex_};
  first_names_[subscriber] = std::move(first_name);
}

void StoreCore::add_presence(const std::shared_ptr<Presence>& presence) {
  const std::scoped_lock lock{mutex_};
  std::erase_if(presences_, [](const auto& each) { return each.expired(); });
  presences_.push_back(presence);
  presence->change([&](WorkerRecord& record) { record.retention = asked_; });
}

std::vector<EventId> StoreCore::own_workers() const {
  const std::scoped_lock lock{mutex_};
  std::vector<EventId> ids;
  for (const std::weak_ptr<Presence>& each : presences_) {
    if (const std::shared_ptr<Presence> presence = each.lock()) ids.push_back(presence->worker());
  }
  return ids;
}

std::vector<std::shared_ptr<Presence>> StoreCore::ask_for(const Retention& retention) {
  const std::scoped_lock lock{mutex_};
  asked_ = retention;
  std::vector<std::shared_ptr<Presence>> changed;
  for (const std::weak_ptr<Presence>& each : presences_) {
    const std::shared_ptr<Presence> presence = each.lock();
    if (!presence) continue;
    presence->change([&](WorkerRecord& record) { record.retention = retention; });
    changed.push_back(presence);
  }
  return changed;
}

bool StoreCore::was_just_checked() const {
  const std::scoped_lock lock{mutex_};
  return env().now() < checked_until_;
}

void StoreCore::note_checked() {
  const std::scoped_lock lock{mutex_};
  checked_until_ = env().now() + std::chrono::minutes{1};
}

}  // namespace onceward::detail
