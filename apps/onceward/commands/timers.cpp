#include <algorithm>
#include <limits>
#include <onceward/to_json.hpp>
#include <onceward/validate.hpp>
#include <onceward/words.hpp>

#include "apps/onceward/commands/flags.hpp"
#include "apps/onceward/terminal/output.hpp"
#include "apps/onceward/terminal/table.hpp"

namespace onceward::cli {
namespace {

std::string time_left(const Timer& timer, Timestamp now) {
  if (timer.due_at < now - limits::duration || timer.due_at > now + limits::duration) return "-";
  const Duration left = timer.due_at - now;
  return left > Duration{} ? "in " + format_age(left) : format_age(-left) + " ago";
}

}  // namespace

void run_timers(const Settings& settings, const TimerFlags& flags) {
  const std::size_t limit = flags.limit ? read_count("--limit", *flags.limit, 1)
                                        : std::numeric_limits<std::size_t>::max();
  const Operations operations = open_operations(settings);
  constexpr auto left = Table::Align::left;
  Table table{
      {{"name"}, {"due at"}, {"due"}, {"tag", left, 40}, {"key", left, 40}, {"group", left, 40}}};
  TimerPageRequest request;
  for (std::size_t listed = 0; listed < limit; listed += request.limit) {
    request.limit = std::min(limit - listed, PageRequest::most_rows);
    const TimerPage page = operations.timers(request);
    std::string lines;
    for (const Timer& timer : page.timers) {
      if (flags.json) {
        lines += to_json(timer) + "\n";
      } else {
        table.add({timer.name, to_the_second(timer.due_at), time_left(timer, page.at), timer.tag,
                   timer.key.value_or("-"), timer.group.value_or("-")});
      }
    }
    print(flags.json ? lines : table.take());
    if (page.next.empty()) return;
    request.cursor = page.next;
  }
}

void run_cancel(const Settings& settings, const TimerFlags& flags) {
  if (!flags.name) throw InvalidInput{"give the timer's NAME; `onceward timers` lists them"};
  validate_timer(*flags.name);
  print_after_commit("cancel", settings.open(Migrate::never).cancel(*flags.name) ? "1" : "0");
}

}  // namespace onceward::cli
