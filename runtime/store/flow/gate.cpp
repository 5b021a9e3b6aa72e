#include "runtime/store/flow/gate.hpp"

#include <algorithm>

#include "runtime/store/flow/limit_json.hpp"

namespace onceward::detail {

// Together these take about 6% from a backlog's rate, and more if the window is under a second.
Pace Pace::of(const Rate& rate) {
  using namespace std::chrono_literals;
  return {.events = rate.events,
          .window = rate.window + std::clamp<Duration>(rate.window / 50, 2ms, 1s),
          .slack = std::clamp<Duration>(rate.window / 25, 10ms, 5s),
          .step = std::max<Duration>(rate.window / 100, 1ms)};
}

Limit Gate::limit() const {
  return {overridden.max_running ? overridden.max_running : configured.max_running,
          overridden.rate ? overridden.rate : configured.rate};
}

Barrier Gate::barrier() const {
  const auto [max_running, rate] = limit();
  return {max_running, rate ? std::optional{Pace::of(*rate)} : std::nullopt, held_until, ramp};
}

std::optional<Timestamp> Gate::hold_at(Timestamp now) const {
  if (held_until > now) return held_until;
  return is_open ? std::optional{now} : std::nullopt;
}

std::string Gate::json() const {
  nlohmann::json json{{"configured", stored_limit(configured)},
                      {"overridden", stored_limit(overridden)},
                      {"failed", nlohmann::json::array()},
                      {"is_open", is_open}};
  if (held_until) json["held_until"] = held_until->time_since_epoch().count();
  if (held_by.row != EventId{}) json["held_by"] = held_by.row.str();
  if (ramp) {
    json["ramp"] = *ramp;
    json["opened_by"] = {opened_by.failures, opened_by.wait.count(), opened_by.ramp_end};
  }
  for (const EventId& id : failed) json["failed"].push_back(id.str());
  return json.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
}

Gate Gate::from_json(std::string_view text) {
  try {
    const nlohmann::json json = nlohmann::json::parse(text);
    Gate gate{.configured = limit_in(json.at("configured")),
              .overridden = limit_in(json.at("overridden")),
              .held_by = {EventId::parse(json.value("held_by", "")).value_or(EventId{})},
              .is_open = json.at("is_open")};
    if (json.contains("held_until")) {
      gate.held_until = Timestamp{Duration{json.at("held_until").get<std::int64_t>()}};
    }
    if (json.contains("ramp")) {
      gate.ramp = json.at("ramp").get<std::int64_t>();
      const nlohmann::json& opened_by = json.at("opened_by");
      gate.opened_by = {opened_by.at(0), Duration{opened_by.at(1).get<std::int64_t>()},
                        opened_by.at(2)};
    }
    for (const nlohmann::json& id : json.at("failed")) {
      gate.failed.push_back(EventId::parse(id.get<std::string>()).value_or(EventId{}));
    }
    return gate;
  } catch (const nlohmann::json::exception&) {
    return {};
  }
}

}  // namespace onceward::detail
