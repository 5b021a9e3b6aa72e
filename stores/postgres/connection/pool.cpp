#include "stores/postgres/connection/pool.hpp"

#include <algorithm>

#include "runtime/store/backend.hpp"

namespace onceward::postgres {
namespace {

using namespace std::chrono_literals;

constexpr Duration longest_idle = 30s;

std::size_t relay_share(std::size_t max_connections) { return max_connections >= 8 ? 3 : 1; }

}  // namespace

void check_max_connections(int max_connections) {
  if (max_connections >= 3) return;
  throw InvalidInput{"max_connections is " + std::to_string(max_connections) +
                     "; it must be at least 3"};
}

Pool::Pool(PoolSettings settings)
    : settings_{std::move(settings)},
      relay_{relay_share(settings_.max_connections)},
      application_{application_share()},
      handlers_{application_share(), env()},
      watchdog_{env().start_thread([this](const std::stop_token& stop) { watch_over(stop); })} {}

Pool::~Pool() = default;

Duration Pool::longest_wait(const detail::SessionOptions& session, detail::SteadyTime now) const {
  if (!session.too_late) return wait_timeout();
  return std::clamp(std::chrono::floor<Duration>(*session.too_late - now) / 2, Duration{},
                    wait_timeout());
}

std::size_t Pool::application_share() const {
  return settings_.max_connections - relay_share(settings_.max_connections) - 1;
}

std::shared_ptr<Connection> Pool::take() {
  for (const std::scoped_lock lock{mutex_}; !idle_.empty();) {
    std::shared_ptr<Connection> connection = std::move(idle_.back().connection);
    idle_.pop_back();
    if (!connection->retired && connection->is_quiet()) return connection;
  }
  std::string url;
  try {
    url = settings_.url();
  } catch (const std::exception& error) {
    detail::refuse_failed_hook("the function that gives the URL", error);
  }
  std::shared_ptr<Connection> connection = connect(url);
  const std::scoped_lock lock{mutex_};
  open_.push_back(connection);
  return connection;
}

void Pool::put_back(std::shared_ptr<Connection> connection) {
  if (connection->retired || !connection->pq.is_open()) return;
  const std::scoped_lock lock{mutex_};
  idle_.push_back({std::move(connection), env().now()});
}

void Pool::retire_all() {
  const std::scoped_lock lock{mutex_};
  for (const auto& open : open_) {
    if (const auto connection = open.lock()) connection->retired = true;
  }
}

void Pool::watch_over(const std::stop_token& stop) {
  const Duration interval = std::clamp<Duration>(settings_.wait_timeout / 4, 1ms, 1s);
  while (env().sleep(interval, stop)) {
    cut_silent();
    close_surplus();
  }
}

// Keepalives notice a dead host, but not a frozen server or a proxy that has stopped forwarding.
void Pool::cut_silent() {
  const std::scoped_lock lock{mutex_};
  std::erase_if(open_, [](const auto& open) { return open.expired(); });
  for (const auto& open : open_) {
    const auto connection = open.lock();
    if (!connection || env().now() < connection->reply_due.load()) continue;
    connection->cut();
    // The idle ones have probably gone silent too, and each would cost another full wait.
    for (const Idle& idle : idle_) idle.connection->retired = true;
  }
}

void Pool::close_surplus() {
  const std::scoped_lock lock{mutex_};
  while (idle_.size() > 1 && env().now() - idle_.front().since >= longest_idle) idle_.pop_front();
}

}  // namespace onceward::postgres
