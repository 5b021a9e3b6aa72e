#include "apps/onceward/commands/flags.hpp"

#include <charconv>
#include <limits>
#include <onceward/wording.hpp>
#include <onceward/words.hpp>

namespace onceward::cli {
namespace {

std::optional<Moment> read_moment(const std::string& flag, const std::optional<std::string>& text) {
  if (!text) return std::nullopt;
  return located(flag + ": ", [&] { return parse_moment(*text); });
}

}  // namespace

int read_count(const std::string& flag, std::string_view text, int least) {
  int count = 0;
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error == std::errc{} && rest == text.data() + text.size() && count >= least) return count;
  throw InvalidInput{flag + ": " + in_quotes(text) + " is not a whole number from " +
                     std::to_string(least) + " to " +
                     std::to_string(std::numeric_limits<int>::max())};
}

Filter read_filter(const FilterFlags& flags, const std::vector<std::string>& ids) {
  Filter filter{.tag = flags.tag,
                .subscriber = flags.subscriber,
                .key = flags.key,
                .since = read_moment("--since", flags.since),
                .until = read_moment("--until", flags.until),
                .cause = flags.cause,
                .group = flags.group};
  if (ids.empty()) return filter;
  std::vector<EventId>& only = filter.ids.only.emplace();
  for (const std::string& id : ids) only.push_back(parse_event_id(id));
  return filter;
}

Operations open_operations(const Settings& settings) {
  return Operations{settings.open(Migrate::never)};
}

}  // namespace onceward::cli
