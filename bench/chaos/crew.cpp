#include "bench/chaos/crew.hpp"

#include <algorithm>
#include <csignal>

namespace onceward::bench {

using namespace std::chrono_literals;

Crew::Crew(const Run& run, int producer_count)
    : run_{run}, producers_{producer_count}, children_(producer_count + run.settings.workers) {
  for (int slot = 0; slot < producers_; ++slot) {
    const std::string number = std::to_string(slot);
    run.target.sql().execute("INSERT INTO onceward_bench_producers VALUES (" + number + ", " +
                             number + ")");
  }
  for (std::size_t place = 0; place < children_.size(); ++place) replace(place);
}

void Crew::replace(std::size_t place) {
  if (frozen_ == place) thaw_ = {};
  const int slot = static_cast<int>(place);
  const int fd = run_.ledger->fd();
  if (children_[place]) note_memory(*children_[place]);
  children_[place].emplace(run_.settings, slot < producers_
                                              ? ChildSettings{Role::producer, slot, fd}
                                              : ChildSettings{Role::worker, slot - producers_, fd});
}

bool Crew::freeze(std::size_t place, Duration length) {
  if (frozen_ != nobody || !children_[place]->running()) return false;
  thaw_ = {};
  frozen_ = place;
  children_[place]->signal(SIGSTOP);
  // On a thread, since on SQLite this one may wait for a lock that the frozen process holds.
  thaw_ = std::jthread{[this, length, pid = children_[place]->pid()] {
    std::this_thread::sleep_for(length);
    kill(pid, SIGCONT);
    frozen_ = nobody;
  }};
  return true;
}

void Crew::check() {
  for (std::size_t place = 0; place < children_.size(); ++place) {
    // Reaping a frozen process would let the thaw signal a stranger that got its id.
    if (!frozen(place)) children_[place]->running();
  }
}

bool Crew::has_produced() const {
  return run_.target.sql().number("SELECT min(next_n) FROM onceward_bench_producers") >=
         run_.ledger->signals().allowance;
}

double Crew::stop() {
  thaw_ = {};
  for (auto& child : children_) note_memory(*child);
  run_.ledger->signals().stop = true;
  for (auto& child : children_) {
    while (child->running()) std::this_thread::sleep_for(2ms);
  }
  return peak_mb_;
}

void Crew::note_memory(Child& child) {
  if (child.running()) peak_mb_ = std::max(peak_mb_, memory_of(child.pid()).peak_mb);
}

}  // namespace onceward::bench
