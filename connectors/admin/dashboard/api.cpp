#include "connectors/admin/dashboard/api.hpp"

#include <spdlog/fmt/fmt.h>
#include <spdlog/fmt/ranges.h>

#include <algorithm>
#include <onceward/doctor.hpp>
#include <onceward/json.hpp>
#include <onceward/to_json.hpp>
#include <onceward/wording.hpp>
#include <onceward/words.hpp>
#include <set>
#include <stop_token>

#include "connectors/admin/dashboard/sighting.hpp"
#include "connectors/http/text.hpp"
#include "runtime/operations/selection.hpp"
#include "runtime/store/census.hpp"

namespace onceward::admin {
namespace {

using http::json_response;

constexpr std::size_t shown_payload_bytes = std::size_t{256} * 1024;
/// A repair stops after this long, so that its answer is in time and says how far it got.
constexpr std::chrono::seconds repair_time{15};

std::string required(std::string_view form, std::string_view name) {
  auto value = http::form_value(form, name);
  if (!value) throw InvalidInput{"the field " + in_quotes(name) + " is missing"};
  return std::move(*value);
}

/// `items` are JSON already.
std::string json_array(const std::vector<std::string>& items) {
  return fmt::format("[{}]", fmt::join(items, ","));
}

http::Response with_age(http::Response response, std::chrono::steady_clock::duration age) {
  response.headers.push_back(
      {"Age", std::to_string(std::chrono::round<std::chrono::seconds>(age).count())});
  return response;
}

/// Pairs of a name and a text. A value that is no string stays as it was written, because the
/// browser's parser would round its numbers.
std::string headers_as_text(std::string_view stored) {
  std::vector<std::string> pairs;
  const auto add = [&](std::string_view name, std::string_view text) {
    pairs.push_back(json_array({json::quote(name), json::quote(text)}));
  };
  try {
    json::each_member(stored, [&](const json::Member& header) {
      const bool is_text = header.value.starts_with('"');
      add(header.name, is_text ? json::unquote(header.value) : json::minify(header.value));
    });
  } catch (const json::Malformed&) {
    pairs.clear();
    const bool means_none = stored.empty() || stored == "null" || stored == "[]";
    if (!means_none) add("Headers", stored);
  }
  return json_array(pairs);
}

std::set<std::string> paused_among(const AnyStore& store, const std::set<std::string>& names) {
  std::set<std::string> paused;
  for (const auto& each : detail::operations_of(store).subscriptions()) {
    if (each.paused && names.contains(each.subscriber)) paused.insert(each.subscriber);
  }
  return paused;
}

Filter filter_of(std::string_view form) {
  Filter filter{.tag = http::form_value(form, "tag"),
                .subscriber = http::form_value(form, "subscriber"),
                .key = http::form_value(form, "key"),
                .cause = http::form_value(form, "cause"),
                .group = http::form_value(form, "group")};
  if (const auto id = http::form_value(form, "id")) filter.ids = {parse_event_id(*id)};
  return filter;
}

// A field that was lost on the way must not widen a repair to every row.
Filter narrow_filter_of(std::string_view form) {
  Filter filter = filter_of(form);
  if (!filter.ids.only && !filter.cause && !filter.subscriber && !filter.group &&
      http::form_value(form, "all") != "true") {
    throw InvalidInput{"say which rows: by id, cause, subscriber or group, or with all=true"};
  }
  return filter;
}

using Repair = std::int64_t (Operations::*)(const Filter&, const Progress&);

struct Repaired {
  std::int64_t count = 0;
  bool unfinished = false;
};

/// `paused` are those of the rows' subscribers to which nothing is delivered for now.
http::Response repair_answer(Repaired repaired, const std::set<std::string>& paused) {
  std::vector<std::string> names;
  std::ranges::transform(paused, std::back_inserter(names), json::quote);
  return json_response(fmt::format(R"({{"count":{},"unfinished":{},"paused":{}}})", repaired.count,
                                   repaired.unfinished, json_array(names)));
}

Repaired repair_in_time(Operations operations, Repair repair, const Filter& filter) {
  const auto deadline = std::chrono::steady_clock::now() + repair_time;
  std::stop_source late;
  const auto check_time = [&](std::int64_t /*rows*/) {
    if (std::chrono::steady_clock::now() > deadline) late.request_stop();
  };
  const std::int64_t count = (operations.*repair)(filter, {check_time, late.get_token()});
  return {count, late.stop_requested()};
}

/// Repairs what is left of the dead letters that the user was asked about, and no others.
http::Response repaired_as_confirmed(const AnyStore& store, Repair repair, std::string_view form) {
  const Operations operations{store};
  Filter filter = narrow_filter_of(form);
  const Sighting confirmed = Sighting::parse(required(form, "confirmed"));
  filter.failed_by = confirmed.failed_by();
  // The time alone would let in a failure of the same millisecond, or one that committed late.
  const Sighting left = Sighting::take(operations, filter);
  if (left.count() == 0) return repair_answer({}, {});
  if (!confirmed.covers(left)) {
    return http::problem(409,
                         "the dead letters have changed since you were asked, so none was touched");
  }
  const auto paused = paused_among(store, left.subscribers());
  return repair_answer(repair_in_time(operations, repair, filter), paused);
}

}  // namespace

http::Response Api::answer(std::string_view name, const http::Request& request) {
  struct Route {
    std::string_view method;
    std::string_view name;
    http::Response (Api::*answer)(Form);
  };
  static constexpr auto routes = std::to_array<Route>({
      {"GET", "pulse", &Api::get_pulse},
      {"GET", "backlog", &Api::get_backlog},
      {"GET", "activity", &Api::get_activity},
      {"GET", "causes", &Api::get_causes},
      {"GET", "doctor", &Api::get_doctor},
      {"GET", "events", &Api::get_events},
      {"GET", "event", &Api::get_event},
      {"GET", "timers", &Api::get_timers},
      {"GET", "count", &Api::get_count},
      {"POST", "requeue", &Api::post_requeue},
      {"POST", "discard", &Api::post_discard},
      {"POST", "retry", &Api::post_retry},
      {"POST", "pause", &Api::post_pause},
      {"POST", "resume", &Api::post_resume},
  });
  const auto* route = std::ranges::find(routes, name, &Route::name);
  if (route == routes.end()) return http::problem(404, "the dashboard has no such route");
  if (route->method != request.method) return http::method_not_allowed(route->method);
  if (route->method == "GET") return (this->*route->answer)(request.query);
  http::Response response = (this->*route->answer)(request.body);
  forget_counts();
  return response;
}

Paced<Backlog>::Answer Api::backlog() {
  return backlog_.get([&] { return operations().backlog(); });
}

Duration Api::timer_lag() {
  const auto ask = [&] {
    const TimerPage first = operations().timers({.limit = 1});
    return first.timers.empty() ? Duration::zero()
                                : detail::age(first.timers.front().due_at, first.at);
  };
  return timer_lag_.get(ask).value;
}

void Api::ping() { static_cast<void>(store_().retention()); }

http::Response Api::get_pulse(Form /*form*/) {
  pulse_.get([&] {
    ping();
    return true;
  });
  return json_response("{}");
}

http::Response Api::get_backlog(Form /*form*/) {
  const auto [value, age] = backlog();
  return with_age(json_response(to_json(value)), age);
}

http::Response Api::get_activity(Form form) {
  auto* range = std::ranges::find(ranges_, required(form, "range"), &Range::name);
  if (range == ranges_.end()) throw InvalidInput{"the range is 5m, 1h or 24h"};
  const auto ask = [&] {
    return to_json(operations().activity(parse_duration(range->name), range->step));
  };
  return json_response(range->activity.get(ask).value);
}

http::Response Api::get_causes(Form /*form*/) {
  const auto [value, age] = causes_.get([&] { return to_json(operations().causes()); });
  return with_age(json_response(value), age);
}

http::Response Api::get_doctor(Form form) {
  if (http::form_value(form, "fresh")) diagnosis_.forget();
  const auto ask = [&] { return to_json(doctor(store_())); };
  return json_response(diagnosis_.get(ask).value);
}

http::Response Api::get_events(Form form) {
  PageRequest page{.cursor = http::form_value(form, "cursor").value_or("")};
  if (const auto state = http::form_value(form, "state")) page.state = parse_row_state(*state);
  return json_response(to_json(operations().list(filter_of(form), page)));
}

http::Response Api::get_event(Form form) {
  const EventId id = parse_event_id(required(form, "id"));
  const History history = operations().show(id, shown_payload_bytes);
  const bool cut = std::ssize(history.payload) < history.payload_bytes;
  const auto is_processed = [](const auto& each) { return each.row.state == RowState::processed; };
  std::vector<std::string> answers;
  if (!std::ranges::all_of(history.deliveries, is_processed)) {
    for (const Explanation& each : operations().why(id)) answers.push_back(to_json(each));
  }
  return json_response(
      fmt::format(R"({{"payload_bytes":{},"payload_cut":{},"headers":{},"why":{},"event":{}}})",
                  history.payload_bytes, cut, headers_as_text(history.headers), json_array(answers),
                  to_json(history, PayloadAs::text)));
}

http::Response Api::get_timers(Form form) {
  const TimerPageRequest page{.cursor = http::form_value(form, "cursor").value_or("")};
  return json_response(to_json(operations().timers(page)));
}

http::Response Api::get_count(Form form) {
  const Sighting seen = Sighting::take(operations(), narrow_filter_of(form));
  return json_response(R"({"count":)" + std::to_string(seen.count()) + R"(,"sighting":")" +
                       seen.str() + R"("})");
}

http::Response Api::post_requeue(Form form) {
  return repaired_as_confirmed(store_(), &Operations::requeue, form);
}

http::Response Api::post_discard(Form form) {
  return repaired_as_confirmed(store_(), &Operations::discard, form);
}

http::Response Api::post_retry(Form form) {
  const Filter filter = narrow_filter_of(form);
  if (filter.subscriber) {
    const auto paused = paused_among(store_(), {*filter.subscriber});
    if (!paused.empty()) return repair_answer({}, paused);
  }
  return repair_answer(repair_in_time(operations(), &Operations::retry, filter), {});
}

http::Response Api::post_pause(Form form) {
  operations().pause(required(form, "subscriber"));
  return json_response("{}");
}

http::Response Api::post_resume(Form form) {
  operations().resume(required(form, "subscriber"));
  return json_response("{}");
}

void Api::forget_counts() {
  backlog_.forget();
  causes_.forget();
  diagnosis_.forget();
}

}  // namespace onceward::admin
