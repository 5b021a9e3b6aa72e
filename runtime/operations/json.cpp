#include <onceward/doctor.hpp>
#include <onceward/json.hpp>
#include <onceward/operations.hpp>
#include <onceward/to_json.hpp>

#include "runtime/base/text/text.hpp"

namespace onceward {
namespace {

/// Text that is JSON already.
struct Json {
  std::string text;
};

std::string value(const Json& json) { return json.text; }
std::string value(std::string_view text) { return json::quote(text); }
std::string value(bool truth) { return truth ? "true" : "false"; }
std::string value(std::int64_t number) { return std::to_string(number); }
std::string value(Duration duration) { return value(duration.count()); }
std::string value(Timestamp time) { return value(time.time_since_epoch()); }
std::string value(const EventId& id) { return value(id.str()); }
std::string value(int number) { return std::to_string(number); }
std::string value(const Rate& rate) { return value(format_rate(rate)); }

template <class Value>
std::string value(const std::optional<Value>& maybe) {
  return maybe ? value(*maybe) : "null";
}

template <class Item, class Write>
Json array(const std::vector<Item>& items, const Write& write) {
  std::string text;
  for (const Item& item : items) text += (text.empty() ? "" : ",") + write(item);
  return {'[' + text + ']'};
}

template <class Item>
std::string value(const std::vector<Item>& items) {
  return array(items, [](const Item& item) { return value(item); }).text;
}

class Object {
 public:
  template <class Value>
  Object& add(std::string_view name, const Value& member) {
    members_ += (members_.empty() ? "" : ",") + value(name) + ':' + value(member);
    return *this;
  }

  Object& add(const Counts& counts) {
    return add("pending", counts.pending)
        .add("running", counts.running)
        .add("processed", counts.processed)
        .add("failed", counts.failed)
        .add("oldest_pending_ms", counts.oldest_pending);
  }

  Object& add(const Limit& limit) {
    return add("max_running", limit.max_running).add("rate", limit.rate);
  }

  Object& add_limits(const Limit& all, const Limit& each_group) {
    return add(all)
        .add("group_max_running", each_group.max_running)
        .add("group_rate", each_group.rate);
  }

  Object& add(const Limits& limits) {
    const auto group = [](const std::pair<std::string, Limit>& each) {
      return Object{}.add("group", each.first).add(each.second).text();
    };
    const std::vector<std::pair<std::string, Limit>> groups{limits.groups.begin(),
                                                            limits.groups.end()};
    return add_limits(limits.all, limits.each_group).add("groups", array(groups, group));
  }

  Object& add(const Backlog::Size& size) {
    return add("pending", size.pending)
        .add("retrying", size.retrying)
        .add("running", size.running)
        .add("failed", size.failed)
        .add("lag_ms", size.oldest_pending);
  }

  Object& add_next(const std::string& cursor) {
    return add("next", cursor.empty() ? std::nullopt : std::optional{cursor});
  }

  Object& add_event(const Row& row) {
    return add("id", row.id)
        .add("tag", row.tag)
        .add("key", row.key)
        .add("group", row.group)
        .add("created_at", row.created_at);
  }

  Object& add_delivery(const Row& row) {
    const auto finished_as = [&](RowState state) {
      return row.state == state ? row.finished_at : std::nullopt;
    };
    return add("subscriber", row.subscriber)
        .add("state", to_string(row.state))
        .add("attempts", row.attempts)
        .add("available_at", row.available_at)
        .add("processed_at", finished_as(RowState::processed))
        .add("failed_at", finished_as(RowState::failed))
        .add("last_error", row.last_error);
  }

  [[nodiscard]] std::string text() const { return '{' + members_ + '}'; }

 private:
  std::string members_;
};

/// Stored JSON as a value, or as a string if it is malformed. JSON allows DEL and the C1 controls
/// in a string as they are, but a terminal would obey them.
Json embedded(std::string_view stored) {
  try {
    json::check(stored);
  } catch (const json::Malformed&) {
    return {value(stored)};
  }
  const std::string minified = json::minify(stored);
  std::string text;
  for (std::string_view rest = minified; !rest.empty();) {
    const std::string_view character = rest.substr(0, detail::utf8_length(rest));
    if (detail::starts_with_control(character)) {
      const std::string quoted = value(character);
      text.append(quoted, 1, quoted.size() - 2);
    } else {
      text += character;
    }
    rest.remove_prefix(character.size());
  }
  return {text};
}

}  // namespace

std::string to_json(const Status& status) {
  const auto subscriber = [](const SubscriberStatus& each) {
    return Object{}
        .add("name", each.name)
        .add("paused", each.paused)
        .add(each.counts)
        .add("held_until", each.held_until)
        .add("breaker_open", each.breaker_open)
        .add("held_groups", each.held_groups)
        .text();
  };
  return Object{}
      .add(status.counts)
      .add("subscribers", array(status.subscribers, subscriber))
      .text();
}

std::string to_json(const Backlog& backlog) {
  const auto subscriber = [](const Backlog::Subscriber& each) {
    return Object{}
        .add("name", each.name)
        .add("tags", each.tags)
        .add("state", to_string(each.state))
        .add("paused", each.state == SubscriberState::paused)
        .add(each.size)
        .add("error", each.error)
        .add("held_until", each.held_until)
        .add("hold_reason", each.hold_reason)
        .add("breaker_open", each.breaker_open)
        .add("held_groups", each.held_groups)
        .add("limited_groups", each.limited_groups)
        .add_limits(each.all, each.each_group)
        .text();
  };
  return Object{}
      .add("at", backlog.at)
      .add(backlog.size)
      .add("subscribers", array(backlog.subscribers, subscriber))
      .text();
}

std::string to_json(const Activity& activity) {
  const auto subscriber = [](const Activity::Subscriber& each) {
    return Object{}
        .add("name", each.name)
        .add("processed", each.processed)
        .add("failures", each.failures)
        .text();
  };
  return Object{}
      .add("at", activity.at)
      .add("start", activity.start)
      .add("step_ms", activity.step)
      .add("subscribers", array(activity.subscribers, subscriber))
      .text();
}

std::string to_json(const Row& row) { return Object{}.add_event(row).add_delivery(row).text(); }

std::string to_json(const Page& page) {
  return Object{}
      .add("rows", array(page.rows, [](const Row& row) { return to_json(row); }))
      .add_next(page.next)
      .text();
}

std::string to_json(const Timer& timer) {
  return Object{}
      .add("name", timer.name)
      .add("due_at", timer.due_at)
      .add("tag", timer.tag)
      .add("key", timer.key)
      .add("group", timer.group)
      .add("created_at", timer.created_at)
      .text();
}

std::string to_json(const TimerPage& page) {
  return Object{}
      .add("at", page.at)
      .add("timers", array(page.timers, [](const Timer& timer) { return to_json(timer); }))
      .add_next(page.next)
      .text();
}

std::string to_json(const Erased& erased) {
  return Object{}
      .add("erased", erased.rows)
      .add("timers", erased.timers)
      .add("outrun", erased.outrun)
      .text();
}

std::string to_json(const std::vector<Cause>& causes) {
  const auto cause = [](const Cause& each) {
    return Object{}
        .add("id", each.id)
        .add("subscriber", each.subscriber)
        .add("pattern", each.pattern)
        .add("count", each.count)
        .add("tags", each.tags)
        .add("first_failed_at", each.first_failed_at)
        .add("last_failed_at", each.last_failed_at)
        .add("example", each.example)
        .add("error", each.error)
        .text();
  };
  return array(causes, cause).text;
}

std::string to_json(const Replayed& replayed) {
  return Object{}
      .add("replayed", replayed.replayed)
      .add("delivered", replayed.delivered)
      .add("unfinished", replayed.unfinished)
      .add("too_old", replayed.too_old)
      .add("discarded", replayed.discarded)
      .add("misdated", replayed.misdated)
      .add("gone_until", replayed.gone_until)
      .text();
}

std::string to_json(const Rebuilt& rebuilt) {
  return Object{}
      .add("events", rebuilt.events)
      .add("discarded", rebuilt.discarded)
      .add("gone_until", rebuilt.gone_until)
      .text();
}

std::string to_json(const History& history, PayloadAs payload) {
  const auto failure = [](const History::Failure& each) {
    return Object{}.add("at", each.at).add("attempt", each.attempt).add("error", each.error).text();
  };
  const auto delivery = [&](const History::Delivery& each) {
    return Object{}.add_delivery(each.row).add("failures", array(each.failures, failure)).text();
  };
  return Object{}
      .add_event(history.deliveries.at(0).row)
      .add("headers", history.headers.empty() ? Json{"{}"} : embedded(history.headers))
      .add("payload",
           payload == PayloadAs::json ? embedded(history.payload) : Json{value(history.payload)})
      .add("payload_bytes", history.payload_bytes)
      .add("deliveries", array(history.deliveries, delivery))
      .text();
}

std::string to_json(const Explanation& explanation) {
  return Object{}
      .add("subscriber", explanation.subscriber)
      .add("reason", to_string(explanation.reason))
      .add("until", explanation.until)
      .add("blocked_by", explanation.blocked_by)
      .add("text", explanation.text)
      .add("command", explanation.command)
      .text();
}

std::string to_json(const LimitsInForce& limits) {
  return Object{}
      .add(limits.in_force)
      .add("configured",
           Json{Object{}.add_limits(limits.configured.all, limits.configured.each_group).text()})
      .add("overrides", Json{Object{}.add(limits.overrides).text()})
      .text();
}

std::string to_json(const Diagnosis& diagnosis) {
  const auto finding = [](const Finding& each) {
    return Object{}
        .add("kind", to_string(each.kind))
        .add("at_risk", each.at_risk)
        .add("subscriber", each.subscriber)
        .add("problem", each.problem)
        .add("cure", each.cure)
        .text();
  };
  return Object{}
      .add("at_risk", diagnosis.at_risk())
      .add("findings", array(diagnosis.findings, finding))
      .add("notes", diagnosis.notes)
      .text();
}

}  // namespace onceward
