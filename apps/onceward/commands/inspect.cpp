#include <algorithm>
#include <onceward/doctor.hpp>
#include <onceward/json.hpp>
#include <onceward/to_json.hpp>
#include <onceward/wording.hpp>
#include <onceward/words.hpp>

#include "apps/onceward/commands/flags.hpp"
#include "apps/onceward/commands/limit.hpp"
#include "apps/onceward/terminal/output.hpp"
#include "apps/onceward/terminal/table.hpp"

namespace onceward::cli {
namespace {

constexpr auto left = Table::Align::left;
constexpr auto right = Table::Align::right;
constexpr int default_limit = 100;
constexpr std::size_t shown_payload_bytes = 8192;

std::string flow_lines(const SubscriberStatus& subscriber) {
  std::string lines;
  const auto say = [&](const std::string& words) {
    lines += printable(subscriber.name) + ' ' + words + '\n';
  };
  if (subscriber.held_until) {
    const std::string time = to_the_second(*subscriber.held_until);
    say(subscriber.breaker_open ? "has an open breaker, and its next try is due at " + time
                                : "is held until " + time + " by a Retry-After");
  }
  if (subscriber.held_groups > 0) {
    say("has " + counted(subscriber.held_groups, "group") + " held by a Retry-After");
  }
  const std::string limits = limits_in_words(subscriber.all, subscriber.each_group);
  if (!limits.empty()) say("is limited to " + limits);
  return lines;
}

std::string status_table(const Status& status) {
  Table table{{{"subscriber"},
               {"pending", right},
               {"running", right},
               {"processed", right},
               {"failed", right},
               {"oldest pending", right}}};
  const auto add = [&](const std::string& name, const Counts& counts) {
    table.add({name, std::to_string(counts.pending), std::to_string(counts.running),
               std::to_string(counts.processed), std::to_string(counts.failed),
               counts.oldest_pending > Duration{} ? format_age(counts.oldest_pending) : "-"});
  };
  std::string flow;
  for (const SubscriberStatus& each : status.subscribers) {
    const char* const held = each.held_until ? " (held)" : "";
    add(each.name + (each.paused ? " (paused)" : held), each.counts);
    flow += flow_lines(each);
  }
  add("(all rows)", status.counts);
  return table.take() + (flow.empty() ? "" : "\n" + flow);
}

Diagnosis examine(const Settings& settings) {
  try {
    return doctor(settings.open(Migrate::never));
  } catch (const SchemaBehind& refusal) {
    return doctor(refusal);
  } catch (const UnfitDatabase& refusal) {
    return doctor(refusal);
  }
}

std::string in_words(const Diagnosis& diagnosis) {
  std::string text = diagnosis.findings.empty() ? "No problems found.\n\n" : "";
  for (const Finding& finding : diagnosis.findings) {
    text += (finding.at_risk ? "at risk: " : "warning: ") + printable(finding.problem) + "\n";
    text += "   cure: " + printable(finding.cure) + "\n\n";
  }
  for (const std::string& note : diagnosis.notes) text += "   note: " + printable(note) + "\n\n";
  text.pop_back();
  return text;
}

std::string field(const std::string& name, std::string_view value) {
  constexpr std::size_t width = 10;
  return name + std::string(width - name.size(), ' ') + printable(value) + "\n";
}

/// JSON on one line, or else the text as it is.
std::string compact(const std::string& text) {
  try {
    json::check(text);
    return json::minify(text);
  } catch (const json::Malformed&) {
    return text;
  }
}

std::string in_words(const History::Delivery& delivery) {
  const Row& row = delivery.row;
  std::string text = printable(row.subscriber.value_or("(no subscriber)")) + ": " +
                     std::string{to_string(row.state)};
  if (row.finished_at) text += " at " + to_the_second(*row.finished_at);
  if (row.state == RowState::pending) text += ", due at " + to_the_second(row.available_at);
  text += ", " + counted(std::max<std::int64_t>(row.attempts, 0), "attempt") + "\n";
  for (const auto& [at, attempt, error] : delivery.failures) {
    text += "  " + to_the_second(at) + "  attempt " + std::to_string(attempt) + ": " +
            printable(error) + "\n";
  }
  const bool told = !delivery.failures.empty() && delivery.failures.back().error == row.last_error;
  if (row.last_error && !told) text += "  last error: " + printable(*row.last_error) + "\n";
  return text;
}

std::string in_words(const History& history) {
  const Row& event = history.deliveries.front().row;
  std::string text = field("id", event.id.str()) + field("tag", event.tag);
  if (event.key) text += field("key", *event.key);
  if (event.group) text += field("group", *event.group);
  text += field("created", format_time(event.created_at));
  if (!history.headers.empty()) text += field("headers", compact(history.headers));
  text += field("payload", compact(history.payload));
  if (std::ssize(history.payload) < history.payload_bytes) {
    text +=
        field("", "(cut; --json gives all " + std::to_string(history.payload_bytes) + " bytes)");
  }
  for (const History::Delivery& delivery : history.deliveries) text += "\n" + in_words(delivery);
  return text;
}

std::string in_words(const Explanation& answer) {
  std::string text = printable(answer.subscriber.value_or("(no subscriber)")) + ": " +
                     std::string{to_string(answer.reason)};
  if (answer.until) text += " until " + to_the_second(*answer.until);
  text += "\n  " + printable(answer.text) + "\n";
  return answer.command ? text + "  run: " + printable(*answer.command) + "\n" : text;
}

/// The table of `list`. It has a column for groups from the first page on which a row has one.
class RowTable {
 public:
  std::string lines_of(const std::vector<Row>& rows) {
    if (!has_groups_ &&
        std::ranges::any_of(rows, [](const Row& row) { return row.group.has_value(); })) {
      has_groups_ = true;
      table_ = Table{columns(true)};
    }
    for (const Row& row : rows) {
      std::vector<std::string> cells{row.id.str(),
                                     to_the_second(row.created_at),
                                     row.tag,
                                     row.subscriber.value_or("-"),
                                     std::string{to_string(row.state)},
                                     std::to_string(row.attempts),
                                     row.last_error.value_or("")};
      if (has_groups_) cells.insert(cells.begin() + group_column, row.group.value_or("-"));
      table_.add(cells);
    }
    return table_.take();
  }

 private:
  static constexpr int group_column = 3;

  static std::vector<Table::Column> columns(bool with_groups) {
    std::vector<Table::Column> all{
        {"id"},    {"created"},         {"tag", left, 40},       {"subscriber", left, 40},
        {"state"}, {"attempts", right}, {"last error", left, 80}};
    if (with_groups) all.insert(all.begin() + group_column, {"group", left, 40});
    return all;
  }

  bool has_groups_ = false;
  Table table_{columns(false)};
};

std::string json_lines(const std::vector<Row>& rows) {
  std::string lines;
  for (const Row& row : rows) lines += to_json(row) + "\n";
  return lines;
}

EventId id_in(const EventFlags& flags, const std::string& subcommand) {
  if (flags.id) return parse_event_id(*flags.id);
  throw InvalidInput{subcommand + " needs an event's ID; `onceward list` gives them"};
}

}  // namespace

void run_status(const Settings& settings, const FormatFlags& flags) {
  const Status status = settings.open(Migrate::never).status();
  print(flags.json ? to_json(status) + "\n" : status_table(status));
}

void run_doctor(const Settings& settings, const FormatFlags& flags) {
  const Diagnosis diagnosis = examine(settings);
  print(flags.json ? to_json(diagnosis) + "\n" : in_words(diagnosis));
  if (diagnosis.at_risk()) throw Error{"events are at risk"};
}

void run_list(const Settings& settings, const ListFlags& flags) {
  const Filter filter = read_filter(flags.filter);
  PageRequest request;
  if (flags.state)
    request.state = located("--state: ", [&] { return parse_row_state(*flags.state); });
  const std::size_t limit = flags.limit ? read_count("--limit", *flags.limit, 1) : default_limit;
  const Operations operations = open_operations(settings);

  RowTable table;
  for (std::size_t listed = 0; listed < limit; listed += request.limit) {
    request.limit = std::min(limit - listed, PageRequest::most_rows);
    const Page page = operations.list(filter, request);
    print(flags.json ? json_lines(page.rows) : table.lines_of(page.rows));
    if (page.next.empty()) return;
    request.cursor = page.next;
  }
  if (!flags.limit)
    report("onceward: these are the newest " + counted(limit, "row") + "; --limit gives more");
}

void run_causes(const Settings& settings, const ListFlags& flags) {
  const Filter filter = read_filter(flags.filter);
  const std::vector<Cause> causes = open_operations(settings).causes(filter);
  Table table{{{"cause"},
               {"subscriber", left, 40},
               {"count", right},
               {"first failed"},
               {"last failed"},
               {"error", left, 120}}};
  for (const Cause& cause : causes) {
    table.add({cause.id, cause.subscriber.value_or("-"), std::to_string(cause.count),
               to_the_second(cause.first_failed_at), to_the_second(cause.last_failed_at),
               cause.pattern});
  }
  print(flags.json ? to_json(causes) + "\n" : table.take());
}

void run_show(const Settings& settings, const EventFlags& flags) {
  const EventId id = id_in(flags, "show");
  History history =
      open_operations(settings).show(id, flags.json ? limits::payload_bytes : shown_payload_bytes);
  if (flags.subscriber) {
    std::erase_if(history.deliveries, [&](const auto& delivery) {
      return delivery.row.subscriber != flags.subscriber;
    });
    if (history.deliveries.empty()) {
      throw NotFound{"the event has no delivery to " + in_quotes(*flags.subscriber) +
                     "; leave out --subscriber to see those that it has"};
    }
  }
  print(flags.json ? to_json(history) + "\n" : in_words(history));
}

void run_why(const Settings& settings, const EventFlags& flags) {
  const EventId id = id_in(flags, "why");
  std::string text;
  for (const Explanation& answer : open_operations(settings).why(id, flags.subscriber)) {
    text += flags.json ? to_json(answer) + "\n" : in_words(answer);
  }
  print(text);
}

}  // namespace onceward::cli
