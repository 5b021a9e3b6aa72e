#include "apps/onceward/commands/limit.hpp"

#include <onceward/to_json.hpp>
#include <onceward/validate.hpp>
#include <onceward/wording.hpp>
#include <utility>
#include <vector>

#include "apps/onceward/commands/flags.hpp"
#include "apps/onceward/terminal/output.hpp"
#include "apps/onceward/terminal/table.hpp"

namespace onceward::cli {
namespace {

/// `prefix` is what the names of the two options start with.
Limit read_limit(const std::string& prefix, const std::optional<std::string>& max_running,
                 const std::optional<std::string>& rate) {
  Limit limit;
  if (max_running) {
    try {
      limit.max_running = read_count(prefix + "max-running", *max_running, 1);
    } catch (const InvalidInput&) {
      throw InvalidInput{prefix + "max-running: " + in_quotes(*max_running) +
                         " is not a limit; write a whole number from 1, such as 8. To let nothing "
                         "run, use `onceward pause`"};
    }
  }
  if (rate) limit.rate = located(prefix + "rate: ", [&] { return parse_rate(*rate); });
  return limit;
}

/// Nothing if the flags give no limit.
std::optional<Limits> read_overrides(const LimitFlags& flags) {
  const Limit own = read_limit("--", flags.max_running, flags.rate);
  Limits overrides{.each_group = read_limit("--group-", flags.group_max_running, flags.group_rate)};
  if (flags.group && overrides.each_group != Limit{}) {
    throw InvalidInput{
        "--group-rate and --group-max-running are for each group; with --group, give --rate or "
        "--max-running"};
  }
  const bool any = own != Limit{} || overrides.each_group != Limit{};
  (flags.group ? overrides.groups[*flags.group] : overrides.all) = own;
  validate(overrides);
  return any ? std::optional{overrides} : std::nullopt;
}

/// The name and the value of each setting. The value of one that is unset is empty.
std::vector<std::pair<std::string, std::string>> settings_of(const Limit& limit) {
  return {{"max_running", limit.max_running ? std::to_string(*limit.max_running) : ""},
          {"rate", limit.rate ? format_rate(*limit.rate) : ""}};
}

std::string limits_table(const LimitsInForce& limits) {
  Table table{{{"for", Table::Align::left, 60}, {"limit"}, {"value"}, {"set by"}}};
  const auto add = [&](const std::string& whom, const Limit& configured, const Limit& overridden) {
    const auto overrides = settings_of(overridden);
    for (auto over = overrides.begin(); const auto& [name, value] : settings_of(configured)) {
      const std::string& instead = (over++)->second;
      if (!instead.empty()) {
        table.add(
            {whom, name, instead,
             "onceward limit" + (value.empty() ? "" : ", in place of the worker's " + value)});
      } else if (!value.empty()) {
        table.add({whom, name, value, "the worker"});
      }
    }
  };
  add("all events", limits.configured.all, limits.overrides.all);
  add("each group", limits.configured.each_group, limits.overrides.each_group);
  for (const auto& [group, own] : limits.overrides.groups) add("group \"" + group + '"', {}, own);
  return table.take();
}

void keep_only(Limits& limits, const std::string& group) {
  std::erase_if(limits.groups, [&](const auto& each) { return each.first != group; });
}

}  // namespace

void run_limit(const Settings& settings, const LimitFlags& flags) {
  if (!flags.name) throw InvalidInput{"give the subscriber's NAME; `onceward status` lists them"};
  const std::optional<Limits> overrides = read_overrides(flags);
  if (overrides && flags.clear) throw InvalidInput{"give limits or --clear, but not both"};
  Operations operations = open_operations(settings);
  if (overrides) operations.limit(*flags.name, *overrides);
  if (flags.clear) operations.clear_limits(*flags.name, flags.group);
  LimitsInForce limits = operations.limits(*flags.name);
  if (flags.group) {
    keep_only(limits.overrides, *flags.group);
    keep_only(limits.in_force, *flags.group);
  }
  if (flags.json) return print(to_json(limits) + "\n");
  const std::string whom = flags.group ? " for the group " + in_quotes(*flags.group) : "";
  print(limits.in_force == Limits{} ? printable(*flags.name) + " has no limits" + whom + "\n"
                                    : limits_table(limits));
}

std::string limits_in_words(const Limit& all, const Limit& each_group) {
  std::string text;
  for (const auto& [prefix, limit] : {std::pair{"", all}, {"group_", each_group}}) {
    for (const auto& [name, value] : settings_of(limit)) {
      if (value.empty()) continue;
      text.append(text.empty() ? "" : ", ").append(prefix).append(name).append(" ").append(value);
    }
  }
  return text;
}

}  // namespace onceward::cli
