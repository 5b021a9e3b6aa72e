#include "runtime/store/workers/record.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "runtime/base/text/text.hpp"
#include "runtime/event/names.hpp"
#include "runtime/store/backend.hpp"
#include "runtime/store/flow/limit_json.hpp"
#include "runtime/store/upkeep_backend.hpp"

namespace onceward::detail {
namespace {

using Json = nlohmann::json;

Json json_of(const WorkerRecord::Duty& duty) {
  Json stalls = Json::array();
  for (const Stall& stall : duty.stalls) {
    stalls.push_back({{"tag", stall.tag},
                      {"event", stall.event.str()},
                      {"due_at", stall.due_at.time_since_epoch().count()},
                      {"events", stall.events}});
  }
  return {{"subscriber", duty.subscriber},
          {"tags", duty.tags},
          {"identity", duty.identity},
          {"stuck", duty.stuck},
          {"stalls", stalls},
          {"limit", stored_limit(duty.flow.all)},
          {"group_limit", stored_limit(duty.flow.each_group)},
          {"has_breaker", duty.flow.has_breaker}};
}

Duration duration_in(const Json& json) { return Duration{json.get<std::int64_t>()}; }

WorkerRecord::Duty duty_in(const Json& json) {
  WorkerRecord::Duty duty{json.at("subscriber"), json.at("tags"), json.at("identity"),
                          json.at("stuck")};
  for (const Json& stall : json.at("stalls")) {
    duty.stalls.push_back({stall.at("tag"),
                           EventId::parse(stall.at("event").get<std::string>()).value_or(EventId{}),
                           Timestamp{duration_in(stall.at("due_at"))}, stall.at("events")});
  }
  duty.flow = {limit_in(json.at("limit")), limit_in(json.at("group_limit")),
               json.at("has_breaker").get<bool>()};
  return duty;
}

WorkerRecord record_in(const Json& json) {
  WorkerRecord record{
      .process = {json.at("program"), json.at("host"), json.at("pid"), json.at("pid_space")},
      .trouble = json.at("trouble")};
  for (const Json& duty : json.at("duties")) record.duties.push_back(duty_in(duty));
  if (json.contains("processed_ms")) {
    record.retention = {duration_in(json.at("processed_ms")), duration_in(json.at("receipts_ms")),
                        json.value("keep", std::vector<std::string>{})};
  }
  return record;
}

}  // namespace

bool WorkerRecord::Duty::handles(std::string_view tag) const {
  return std::ranges::any_of(tags, [&](const std::string& own) { return matches(own, tag); });
}

const WorkerRecord::Duty* WorkerRecord::duty_to(std::string_view subscriber) const {
  const auto found = std::ranges::find(duties, subscriber, &Duty::subscriber);
  return found == duties.end() ? nullptr : &*found;
}

std::string WorkerRecord::title() const {
  return fmt::format("{} (pid {} on {})", excerpt(process.program), process.pid,
                     excerpt(process.host));
}

std::string WorkerRecord::json() const {
  Json json{{"program", process.program},     {"host", process.host}, {"pid", process.pid},
            {"pid_space", process.pid_space}, {"trouble", trouble},   {"duties", Json::array()}};
  for (const Duty& duty : duties) json["duties"].push_back(json_of(duty));
  if (retention) {
    json["processed_ms"] = retention->processed.count();
    json["receipts_ms"] = retention->receipts.count();
    json["keep"] = retention->keep;
  }
  return json.dump(-1, ' ', true, Json::error_handler_t::replace);
}

std::vector<WorkerRecord> live_workers(Backend& backend, Timestamp now,
                                       const std::vector<EventId>& left_out) {
  std::vector<WorkerRecord> workers;
  for (const Heartbeat& heartbeat : backend.upkeep().heartbeats(now)) {
    if (std::ranges::count(left_out, heartbeat.worker) > 0) continue;
    try {
      WorkerRecord record = record_in(Json::parse(heartbeat.about));
      if (!backend.env().has_ended(record.process)) workers.push_back(std::move(record));
    } catch (const Json::exception&) {
      // Ignored: plain SQL may have written anything here, and the worker's next beat replaces it.
    }
  }
  return workers;
}

Retention longer_of(Retention left, const Retention& right) {
  left.processed = std::max(left.processed, right.processed);
  left.receipts = std::max(left.receipts, right.receipts);
  for (const std::string& tag : right.keep) {
    if (std::ranges::count(left.keep, tag) == 0) left.keep.push_back(tag);
  }
  return left;
}

}  // namespace onceward::detail
