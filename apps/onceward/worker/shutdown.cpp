#include "apps/onceward/worker/shutdown.hpp"

#include <pthread.h>
#include <unistd.h>

#include <condition_variable>
#include <csignal>
#include <cstdlib>
#include <mutex>
#include <optional>
#include <thread>

namespace onceward::cli {

struct Shutdown::State {
  std::stop_source stop;
  std::mutex mutex;
  std::optional<Duration> limit;
  std::exception_ptr failure;

  // Further signals stay blocked: `timeout` and process managers often send one twice.
  [[noreturn]] void listen(const sigset_t& signals) {
    int received = 0;
    ::sigwait(&signals, &received);
    std::unique_lock lock{mutex};
    if (!limit) std::_Exit(EXIT_SUCCESS);
    const Duration patience = *limit;
    lock.unlock();
    stop.request_stop();
    std::this_thread::sleep_for(patience);
    // No message: a stderr that nobody reads is the likeliest reason to be here.
    std::_Exit(EXIT_FAILURE);
  }
};

Shutdown::Shutdown() : state_{std::make_shared<State>()} {
  sigset_t signals;
  ::sigemptyset(&signals);
  ::sigaddset(&signals, SIGTERM);
  ::sigaddset(&signals, SIGINT);
  // `nohup` has asked for it to be ignored, and a signal that is blocked would come all the same.
  struct sigaction inherited{};
  ::sigaction(SIGHUP, nullptr, &inherited);
  if (inherited.sa_handler != SIG_IGN) ::sigaddset(&signals, SIGHUP);
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::thread{[state = state_, signals] { state->listen(signals); }}.detach();
}

void Shutdown::allow(Duration limit) const {
  const std::scoped_lock lock{state_->mutex};
  state_->limit = limit;
}

std::stop_token Shutdown::token() const { return state_->stop.get_token(); }

void Shutdown::request() const {
  state_->stop.request_stop();
  ::kill(::getpid(), SIGTERM);
}

void Shutdown::fail(std::exception_ptr cause) const {
  if (const std::scoped_lock lock{state_->mutex}; !state_->failure)
    state_->failure = std::move(cause);
  request();
}

void Shutdown::rethrow_failure() const {
  const std::scoped_lock lock{state_->mutex};
  if (state_->failure) std::rethrow_exception(state_->failure);
}

void Shutdown::wait() const {
  std::mutex mutex;
  std::unique_lock lock{mutex};
  std::condition_variable_any{}.wait(lock, token(), [] { return false; });
}

bool Shutdown::wait_for(Duration longest) const {
  std::mutex mutex;
  std::unique_lock lock{mutex};
  std::condition_variable_any{}.wait_for(lock, token(), longest, [] { return false; });
  return token().stop_requested();
}

}  // namespace onceward::cli
