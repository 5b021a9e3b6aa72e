#include "connectors/http/server/dispatcher.hpp"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <utility>

#include "connectors/http/threads.hpp"

namespace onceward::http {
namespace {

// The exception's text stays out: nobody has checked it for secrets.
Response failure() { return problem(500, "the request could not be handled"); }

}  // namespace

struct Dispatcher::State {
  explicit State(Service given) : service{std::move(given)}, busy(service.threads) {}

  void call(Request request, const Reply& reply) const {
    try {
      service.handle(std::move(request), reply);
    } catch (const std::exception&) {
      reply(failure());
    }
  }

  void work(int thread) {
    std::unique_lock lock{mutex};
    for (;;) {
      changed.wait(lock, [this] { return closed || !waiting.empty(); });
      if (closed) return;
      busy[thread] = true;
      {
        auto [request, reply] = std::move(waiting.front());
        waiting.pop_front();
        lock.unlock();
        call(std::move(request), reply);
      }
      lock.lock();
      busy[thread] = false;
    }
  }

  const Service service;
  std::mutex mutex;
  std::condition_variable changed;
  /// Bounded by `in_flight_bytes`, which each `Reply` counts against.
  std::deque<std::pair<Request, Reply>> waiting;
  std::vector<bool> busy;
  bool closed = false;
};

Dispatcher::Dispatcher(const Service& service)
    : state_{std::make_shared<State>(service)},
      threads_{start_threads(service.threads, "for HTTP requests",
                             [state = state_](int thread) { state->work(thread); })} {}

Dispatcher::~Dispatcher() {
  std::unique_lock lock{state_->mutex};
  state_->closed = true;
  state_->waiting.clear();
  const std::vector<bool> busy = state_->busy;
  lock.unlock();
  state_->changed.notify_all();
  for (std::size_t thread = 0; thread < threads_.size(); ++thread) {
    if (busy[thread]) {
      threads_[thread].detach();
    } else {
      threads_[thread].join();
    }
  }
}

const Service& Dispatcher::service() const { return state_->service; }

std::optional<Response> Dispatcher::screen(const Request& request) const {
  try {
    return state_->service.screen ? state_->service.screen(request) : std::nullopt;
  } catch (const std::exception&) {
    return failure();
  }
}

void Dispatcher::handle(Request request, Reply reply) const {
  if (threads_.empty()) {
    state_->call(std::move(request), reply);
    return;
  }
  {
    const std::scoped_lock lock{state_->mutex};
    state_->waiting.emplace_back(std::move(request), std::move(reply));
  }
  state_->changed.notify_one();
}

}  // namespace onceward::http
