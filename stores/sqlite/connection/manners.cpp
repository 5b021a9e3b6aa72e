#include "stores/sqlite/connection/manners.hpp"

#include <utility>

namespace onceward::sqlite {

using namespace std::chrono_literals;

void Manners::note_held(detail::SteadyTime from, detail::SteadyTime to) {
  const std::scoped_lock lock{mutex_};
  if (!was_mostly_held(from)) start_over(from);
  held_ += to - from;
}

void Manners::note_data_version(std::int64_t version, detail::SteadyTime now) {
  const std::scoped_lock lock{mutex_};
  if (std::exchange(data_version_, version).value_or(version) == version) return;
  has_rival_ = true;
  start_over(now);
}

// Nothing shows that a program is waiting until it has got in once. So even a relay that has met
// none pauses before 5 s, which is how long many drivers wait.
bool Manners::take_pause(detail::SteadyTime now) {
  const std::scoped_lock lock{mutex_};
  if (now - since_ < (has_rival_ ? 600ms : 4s) || !was_mostly_held(now)) return false;
  start_over(now);
  return true;
}

void Manners::start_over(detail::SteadyTime now) {
  since_ = now;
  held_ = {};
}

bool Manners::was_mostly_held(detail::SteadyTime now) const {
  return now - since_ - held_ <= 10ms + held_ / 4;
}

}  // namespace onceward::sqlite
