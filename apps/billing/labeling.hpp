#pragma once

#include <string>

#include "events.hpp"
#include "sql.hpp"

/// The producer. It owns the rules, and announces each activation.
namespace labeling {

void create_tables(auto& tx) {
  sql::run(tx.db(), R"(
    CREATE TABLE IF NOT EXISTS labeling_rules (
      rule_id TEXT PRIMARY KEY,
      org_id  TEXT NOT NULL,
      active  BOOLEAN NOT NULL DEFAULT FALSE))");
}

/// Gives the id of a new rule, which is not active.
std::string create_rule(auto& tx, const std::string& org_id) {
  std::string rule_id = onceward::EventId::generate().str();
  sql::run(tx.db(), "INSERT INTO labeling_rules (rule_id, org_id) VALUES ($1, $2)", rule_id,
           org_id);
  return rule_id;
}

/// The change and its event commit together, or neither does. An active rule is left as it is.
void activate_rule(auto& tx, const std::string& rule_id) {
  const sql::Rows changed = sql::run(
      tx.db(),
      "UPDATE labeling_rules SET active = TRUE WHERE rule_id = $1 AND NOT active RETURNING org_id",
      rule_id);
  if (changed.empty()) return;
  tx.append(events::RuleActivated{.org_id = changed[0][0], .rule_id = rule_id});
}

}  // namespace labeling
