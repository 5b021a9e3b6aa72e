#include "connectors/attach/writing.hpp"

#include <spdlog/fmt/fmt.h>

#include <onceward/dead_letter.hpp>
#include <utility>

#include "runtime/base/json/quoting.hpp"

namespace onceward::attach {
namespace {

/// Writes JSON straight into one string, as a run may hold megabytes of payloads.
class Line {
 public:
  Line(std::string_view type, RunId id) {
    raw(R"({"type":")").raw(type).raw(R"(","id":)").number(static_cast<std::int64_t>(id));
  }

  Line& raw(std::string_view json) {
    text_ += json;
    return *this;
  }

  Line& number(std::int64_t value) { return raw(fmt::format_int{value}.c_str()); }

  Line& text(std::string_view value) {
    detail::append_quoted(text_, value, detail::Escape::required);
    return *this;
  }

  Line& text_or_null(const std::optional<std::string>& value) {
    return value ? text(*value) : raw("null");
  }

  /// `brackets` are the two that go around what `write` adds for each item.
  template <class Items, class Write>
  Line& list(std::string_view brackets, const Items& items, const Write& write) {
    text_ += brackets[0];
    for (bool is_first = true; const auto& item : items) {
      if (!std::exchange(is_first, false)) text_ += ',';
      write(item);
    }
    text_ += brackets[1];
    return *this;
  }

  Line& headers(const Headers& all) {
    return list("{}", all,
                [this](const auto& each) { text(each.first).raw(":").text(each.second); });
  }

  std::string end() { return std::move(raw("}\n").text_); }

 private:
  std::string text_;
};

void write_sql(Line& line, const detail::ForeignSql& statement) {
  line.raw("[").text(statement.sql);
  for (const std::string& value : statement.values) line.raw(",").text(value);
  line.raw("]");
}

void write_script(Line& line, const detail::EffectScript& script) {
  const auto sql = [&](const detail::ForeignSql& statement) { write_sql(line, statement); };
  line.raw(R"(,"script":{"first":)").list("[]", script.first, sql).raw(R"(,"receipts":)");
  script.receipts ? sql(*script.receipts) : void(line.raw("null"));
  line.raw(R"(,"last":)").list("[]", script.last, sql);
  line.raw(R"(,"undo":)").list("[]", script.undo, sql).raw("}");
}

/// Leaves the object open.
void write_event(Line& line, const Event& event) {
  line.raw(R"({"id":")").raw(event.id.str()).raw(R"(","tag":)").text(event.tag);
  line.raw(R"(,"payload":)").text(event.payload).raw(R"(,"key":)").text_or_null(event.key);
  line.raw(R"(,"group":)").text_or_null(event.group).raw(R"(,"headers":)").headers(event.headers);
  line.raw(R"(,"attempt":)").number(event.attempt);
  line.raw(R"(,"created_at":)").number(event.created_at.time_since_epoch().count());
}

void write_delivery(Line& line, const Handler& handler, const Delivery& delivery) {
  if (handler.on_dead) {
    const auto [event, failure] = detail::read_dead_event(delivery.event());
    write_event(line, event);
    line.raw(R"(,"failure":{"subscriber":)").text_or_null(failure.subscriber);
    line.raw(R"(,"attempts":)").number(failure.attempts);
    line.raw(R"(,"error":)").text(failure.error).raw("}");
  } else {
    write_event(line, delivery.event());
  }
  if (handler.kind == Kind::calls) {
    line.raw(R"(,"idempotency_key":")").raw(delivery.idempotency_key()).raw("\"");
  }
  line.raw("}");
}

void write_step(Line& line, const Handler& handler, const detail::Order::Step& step) {
  line.raw(R"({"events":)").list("[]", step.deliveries, [&](const Delivery& delivery) {
    write_delivery(line, handler, delivery);
  });
  if (!step.heritage.empty()) {
    line.raw(R"(,"inherit":{"group":)").text_or_null(step.heritage.group);
    line.raw(R"(,"headers":)").headers(step.heritage.headers).raw("}");
  }
  if (step.script) write_script(line, *step.script);
  line.raw("}");
}

}  // namespace

std::string run_message(RunId id, std::size_t number, const Handler& handler,
                        const detail::Order& order) {
  Line line{"run", id};
  line.raw(R"(,"handler":)").number(static_cast<std::int64_t>(number));
  line.raw(R"(,"start_by":)").number(order.start_by.time_since_epoch().count());
  line.raw(R"(,"within_ms":)").number(order.within.count());
  line.raw(R"(,"timeout_ms":)").number(order.timeout.count());
  line.raw(R"(,"shared":)").raw(order.shared ? "true" : "false").raw(R"(,"steps":)");
  line.list("[]", order.steps, [&](const auto& step) { write_step(line, handler, step); });
  return line.end();
}

std::string script_message(RunId id, const detail::EffectScript& script) {
  Line line{"prepared", id};
  write_script(line, script);
  return line.end();
}

std::string refusal_message(RunId id, std::string_view reason) {
  return Line{"prepared", id}.raw(R"(,"error":)").text(reason).end();
}

std::string cancel_message(RunId id) { return Line{"cancel", id}.end(); }

}  // namespace onceward::attach
