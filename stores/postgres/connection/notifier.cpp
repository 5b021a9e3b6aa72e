#include "stores/postgres/connection/notifier.hpp"

#include <poll.h>
#include <spdlog/fmt/fmt.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <tuple>

#include "stores/postgres/connection/change_watch.hpp"
#include "stores/postgres/connection/pqxx/values.hpp"

namespace onceward::postgres {
namespace {

constexpr std::chrono::milliseconds least_interval{5};

/// A pipe that becomes readable when a stop token fires.
class StopPipe {
 public:
  explicit StopPipe(const std::stop_token& stop) {
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends_.data()) != 0) {
      throw Unavailable{"cannot listen for events: too many open files"};
    }
    on_stop_.emplace(stop, [this] { shutdown(ends_[1], SHUT_WR); });
  }
  StopPipe(const StopPipe&) = delete;
  StopPipe& operator=(const StopPipe&) = delete;
  ~StopPipe() {
    on_stop_.reset();
    for (const int end : ends_) close(end);
  }

  [[nodiscard]] int descriptor() const { return ends_[0]; }

 private:
  std::array<int, 2> ends_{};
  std::optional<std::stop_callback<std::function<void()>>> on_stop_;
};

// A pooler does not say whether it lends its sessions by the transaction. If it does, it treats its
// clients alike, so in a few rounds another gets the listener's session, or the listener another
// one.
bool has_own_session(PooledConnection& listener, Pool& pool, const std::stop_token& stop) {
  if (!listener.is_behind_pooler()) return true;
  const auto session_of = [](PooledConnection& client) {
    return integer_of(client.execute("SELECT pg_backend_pid()")[0][0]);
  };
  PooledConnection other{pool, Pool::Use::relay, {.abort = stop}};
  const std::int64_t first = session_of(listener);
  // The listener asks twice in a row, or two sessions that take turns would pass for one each.
  constexpr int turns = 30;
  for (int turn = 0; turn < turns; ++turn) {
    const bool listeners = turn % 3 != 0;
    if ((session_of(listeners ? listener : other) == first) != listeners) return false;
  }
  return true;
}

}  // namespace

// The payload is "sender:schema". One without a colon, as from a plain NOTIFY, wakes everyone.
Notifier::Notifier(Pool& pool, std::string schema)
    : pool_{&pool},
      schema_{std::move(schema)},
      payload_{fmt::format("{:x}:{}", pool.env().random_bits(), schema_)},
      sender_{pool.env().start_thread([this](const std::stop_token& stop) { send(stop); })} {}

void Notifier::announce() {
  const std::scoped_lock lock{mutex_};
  if (!std::exchange(pending_, true)) announced_.notify_one();
}

void Notifier::send(const std::stop_token& stop) {
  const detail::Env& env = pool_->env();
  std::unique_lock lock{mutex_};
  while (env.wait(announced_, lock, detail::SteadyTime::max(), stop, [&] { return pending_; })) {
    pending_ = false;
    lock.unlock();
    try {
      PooledConnection{*pool_, Pool::Use::relay}.execute("NOTIFY onceward, " + literal(payload_));
    } catch (const std::exception&) {
      // Ignored: the other processes find the events at their next poll.
    }
    env.sleep(least_interval, stop);
    lock.lock();
  }
}

void Notifier::watch(const std::function<void()>& changed, const std::stop_token& stop) {
  PooledConnection pooled{*pool_, Pool::Use::listening, {.abort = stop}};
  pooled.retire();
  const detail::Env& env = pool_->env();
  const bool listens = has_own_session(pooled, *pool_, stop);
  ChangeWatch changes{pooled, schema_, env};
  const auto heard = [&](std::string_view payload) {
    const std::size_t colon = payload.find(':');
    if (colon != std::string_view::npos && payload.substr(colon + 1) != schema_) return;
    changes.note_announcement();
    if (payload != payload_) changed();
  };
  // The wake that follows covers all that came before this look and the LISTEN.
  std::ignore = changes.look();
  std::optional<Listening> listening;
  if (listens) pooled.run([&] { listening.emplace(pooled.connection(), "onceward", heard); });
  changed();

  const StopPipe stop_pipe{stop};
  while (!stop.stop_requested()) {
    const Duration pause = std::chrono::ceil<Duration>(changes.next_look() - env.now());
    std::array<pollfd, 2> waits{
        {{pooled.connection().sock(), POLLIN, 0}, {stop_pipe.descriptor(), POLLIN, 0}}};
    // A look also finds out if the connection has gone silent.
    const bool is_due = pause <= Duration::zero() ||
                        poll(waits.data(), waits.size(), static_cast<int>(pause.count())) == 0;
    if (is_due && changes.look()) changed();
    pooled.run([&] { pooled.connection().get_notifs(); });
    if (!pooled.connection().is_open())
      throw Unavailable{"PostgreSQL closed the listening connection"};
  }
  pooled.run([&] { listening.reset(); });
}

}  // namespace onceward::postgres
