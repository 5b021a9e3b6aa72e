#pragma once

#include "events.hpp"
#include "sql.hpp"

/// The subscriber. It owns the quotas, and learns of rules only through events.
namespace billing {

void create_tables(auto& tx) {
  sql::run(tx.db(), R"(
    CREATE TABLE IF NOT EXISTS billing_quota (
      org_id       TEXT PRIMARY KEY,
      active_rules BIGINT NOT NULL))");
}

template <class Driver>
void subscribe(onceward::Relay<Driver>& relay) {
  // Run twice, this would count twice. So it is declared with `adds`, and the relay commits a
  // receipt in billing_receipts together with the increment.
  relay.template on<events::RuleActivated>("billing.quota")
      .adds([](const events::RuleActivated& event, auto& tx) {
        sql::run(tx.db(), R"(
          INSERT INTO billing_quota (org_id, active_rules) VALUES ($1, 1)
          ON CONFLICT (org_id) DO UPDATE SET active_rules = billing_quota.active_rules + 1)",
                 event.org_id);
      });
}

}  // namespace billing
