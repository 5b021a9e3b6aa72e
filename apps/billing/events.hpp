#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

/// All that Labeling and Billing know of each other.
namespace events {

struct RuleActivated {
  static constexpr std::string_view tag = "RuleActivated";
  std::string org_id;
  std::string rule_id;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RuleActivated, org_id, rule_id)

}  // namespace events
