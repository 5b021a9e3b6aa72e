#include <spdlog/fmt/fmt.h>

#include <onceward/operations.hpp>

#include "runtime/base/bytes.hpp"
#include "runtime/operations/selection.hpp"
#include "runtime/store/timer_backend.hpp"

namespace onceward {
namespace {

using namespace detail;

// Plain SQL may have put any bytes in a name.
std::string cursor_after(const Timer& timer) {
  return fmt::format("{}_{}", timer.due_at.time_since_epoch().count(), to_hex(timer.name));
}

TimerPlace timer_place_at(std::string_view cursor) {
  if (cursor.empty()) return {};
  const auto [due_ms, name] = split_cursor(cursor);
  if (name.size() % 2 != 0 ||
      name.find_first_not_of("0123456789abcdef") != std::string_view::npos) {
    refuse_cursor(cursor);
  }
  return {Timestamp{Duration{due_ms}}, from_hex(name)};
}

}  // namespace

TimerPage Operations::timers(const TimerPageRequest& page) const {
  check_page_limit(page.limit);
  TimerPage found = backend_of(store_).timers().list(timer_place_at(page.cursor), page.limit + 1,
                                                     TimerReader::application);
  if (found.timers.size() > page.limit) {
    found.timers.pop_back();
    found.next = cursor_after(found.timers.back());
  }
  return found;
}

}  // namespace onceward
