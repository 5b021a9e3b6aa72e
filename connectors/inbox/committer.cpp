#include "connectors/inbox/committer.hpp"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <iterator>
#include <list>
#include <map>
#include <mutex>
#include <onceward/redact.hpp>
#include <set>

#include "connectors/http/exchange.hpp"
#include "connectors/http/threads.hpp"
#include "connectors/inbox/events/events.hpp"
#include "runtime/store/backend.hpp"

namespace onceward::inbox {
namespace {

using Clock = std::chrono::steady_clock;

constexpr Clock::time_point never = Clock::time_point::max();
constexpr std::chrono::seconds warning_interval{10};
/// A commit may wait for SQLite's write lock, or on a connection that went silent.
constexpr std::chrono::seconds stuck_after{1};
constexpr int most_commits_at_once = 4;
/// A blocked request rests for as long as it has been blocked, within these bounds.
constexpr Clock::duration shortest_rest = std::chrono::milliseconds{10};
constexpr Clock::duration longest_rest = std::chrono::seconds{1};

bool is_exclusive(const Submission& submission) {
  return submission.idempotency && submission.idempotency->exclusive;
}

/// Whether no request is to blame for `error`.
bool is_outage(const std::exception& error) {
  const auto* const store_error = dynamic_cast<const StoreError*>(&error);
  return store_error != nullptr && detail::is_transient(*store_error);
}

}  // namespace

class Committer::State {
 public:
  State(std::function<AnyStore()> store, Log log)
      : store_{std::move(store)}, log_{std::move(log)} {}

  void submit(Submission submission) {
    std::unique_lock lock{mutex_};
    if (is_exclusive(submission) && !keys_in_flight_.insert(submission.idempotency->key).second) {
      lock.unlock();
      submission.reply(http::try_again(
          "a request with this Idempotency-Key is still in flight; try again", 409));
      return;
    }
    waiting_.push_back(std::move(submission));
    const bool first = waiting_.size() == 1;
    lock.unlock();
    if (first) changed_.notify_one();
  }

  void run() {
    std::unique_lock lock{mutex_};
    while (!closed_) {
      const Clock::time_point commit_at = waiting_.empty() ? never : next_commit_at_;
      const Clock::time_point retry_at =
          blocked_.empty() || retrying_ ? never : blocked_.begin()->first;
      if (const Clock::time_point now = Clock::now(); now >= retry_at) {
        retry_first_blocked(lock);
      } else if (now >= commit_at) {
        const Clock::time_point stuck_at = next_commit_at_ = now + stuck_after;
        store_waiting(lock);
        if (next_commit_at_ == stuck_at) next_commit_at_ = {};
      } else if (std::min(commit_at, retry_at) == never) {
        changed_.wait(lock);
      } else {
        changed_.wait_until(lock, std::min(commit_at, retry_at));
      }
    }
    changed_.notify_all();
  }

  /// Gives whether every `run` is sure to return at once.
  bool close() {
    std::unique_lock lock{mutex_};
    closed_ = true;
    changed_.notify_all();
    return changed_.wait_for(lock, stuck_after, [this] { return storing_ == 0; });
  }

 private:
  void store_waiting(std::unique_lock<std::mutex>& lock) {
    std::list<Submission> taken = std::exchange(waiting_, {});
    ++storing_;
    lock.unlock();
    taken.sort([](const Submission& a, const Submission& b) { return rank_of(a) < rank_of(b); });
    std::vector<Submission> group{std::move_iterator{taken.begin()},
                                  std::move_iterator{taken.end()}};
    store(group);
    group.clear();
    lock.lock();
    --storing_;
  }

  void retry_first_blocked(std::unique_lock<std::mutex>& lock) {
    auto first = blocked_.extract(blocked_.begin());
    retrying_ = true;
    ++storing_;
    lock.unlock();
    // Another thread must take over what this one was to commit.
    changed_.notify_one();
    store({&first.mapped(), 1});
    first = {};
    lock.lock();
    --storing_;
    retrying_ = false;
  }

  /// False if it has been blocked for so long that nobody awaits its answer.
  bool set_aside(Submission& submission) {
    const Clock::time_point now = Clock::now();
    if (!submission.blocked_since) submission.blocked_since = now;
    const Clock::duration blocked_for = now - *submission.blocked_since;
    if (blocked_for >= http::Limits{}.answer_timeout) return false;
    const std::scoped_lock lock{mutex_};
    blocked_.emplace(now + std::clamp(blocked_for, shortest_rest, longest_rest),
                     std::move(submission));
    changed_.notify_one();
    return true;
  }

  void store(Group group) {
    Responses responses;
    try {
      responses = commit(store_(), group);
    } catch (const std::exception& error) {
      if (group.size() > 1 && !is_outage(error)) {
        store(group.first(group.size() / 2));
        store(group.subspan(group.size() / 2));
        return;
      }
      if (dynamic_cast<const Blocked*>(&error) != nullptr && set_aside(group.front())) return;
      responses.assign(group.size(), failure(error, group.front()));
    }
    for (std::size_t at = 0; at < group.size(); ++at) {
      if (is_exclusive(group[at])) {
        const std::scoped_lock lock{mutex_};
        keys_in_flight_.erase(group[at].idempotency->key);
      }
      group[at].reply(std::move(responses[at]));
    }
  }

  // What the database said names hosts and tables, so it goes to the log and not to the sender.
  http::Response failure(const std::exception& error, const Submission& submission) {
    if (const auto* conflict = dynamic_cast<const Conflict*>(&error)) {
      return http::problem(
          422, (submission.batch ? place_in_batch(conflict->index()) : "") + error.what());
    }
    // The events were valid, so this is a store whose rows are smaller than the inbox's limit.
    if (dynamic_cast<const InvalidInput*>(&error) != nullptr)
      return http::problem(413, error.what());
    if (const Clock::time_point now = Clock::now(); now >= next_warning_at_.load()) {
      next_warning_at_ = now + warning_interval;
      std::vector<std::string_view> payloads;
      payloads.reserve(submission.events.size());
      for (const NewEvent& event : submission.events) payloads.emplace_back(event.payload);
      log_.warning("the inbox answers 503", {{"error", redacted(error.what(), payloads)}});
    }
    return http::try_again("the database did not confirm the event; send it again");
  }

  std::function<AnyStore()> store_;
  Log log_;
  std::atomic<Clock::time_point> next_warning_at_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Submission> waiting_;
  std::multimap<Clock::time_point, Submission> blocked_;  ///< By when each is tried again.
  bool retrying_ = false;
  std::set<std::string> keys_in_flight_;
  Clock::time_point next_commit_at_;
  int storing_ = 0;
  bool closed_ = false;
};

Committer::Committer(std::function<AnyStore()> store, Log log)
    : state_{std::make_shared<State>(std::move(store), std::move(log))},
      threads_{http::start_threads(most_commits_at_once, "for the inbox's commits",
                                   [state = state_](int /*thread*/) { state->run(); })} {}

Committer::~Committer() {
  const bool ending = state_->close();
  for (std::thread& thread : threads_) ending ? thread.join() : thread.detach();
}

void Committer::submit(Submission submission) { state_->submit(std::move(submission)); }

}  // namespace onceward::inbox
