#pragma once

#include <nlohmann/json.hpp>
#include <onceward/limits.hpp>

/// A limit as gates and the workers' records store it.
namespace onceward::detail {

inline nlohmann::json stored_limit(const Limit& limit) {
  nlohmann::json json = nlohmann::json::object();
  if (limit.max_running) json["max_running"] = *limit.max_running;
  if (limit.rate) json["rate"] = {limit.rate->events, limit.rate->window.count()};
  return json;
}

inline Limit limit_in(const nlohmann::json& json) {
  Limit limit;
  if (json.contains("max_running")) limit.max_running = json.at("max_running").get<int>();
  if (json.contains("rate")) {
    const nlohmann::json& rate = json.at("rate");
    limit.rate = {rate.at(0).get<std::int64_t>(), Duration{rate.at(1).get<std::int64_t>()}};
  }
  return limit;
}

}  // namespace onceward::detail
