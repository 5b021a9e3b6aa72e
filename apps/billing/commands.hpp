#pragma once

#include <pthread.h>

#include <algorithm>
#include <csignal>
#include <iomanip>
#include <iostream>
#include <stdexcept>
#include <string>

#include "billing.hpp"
#include "labeling.hpp"

/// What the subcommands do, on either store.
namespace commands {

void create_tables(auto& store) {
  store.transact([](auto& tx) {
    sql::lock_schema(tx.db());
    labeling::create_tables(tx);
    billing::create_tables(tx);
  });
  store.add_slice("billing");
}

/// Creates and activates new rules, dealt in turn to `org-1`, `org-2`...
void activate(auto& store, int rules, int orgs) {
  constexpr int rules_per_commit = 100;
  for (int done = 0; done < rules;) {
    const int end = done + std::min(rules_per_commit, rules - done);
    store.transact([&](auto& tx) {
      for (int i = done; i < end; ++i) {
        const std::string org_id = "org-" + std::to_string(i % orgs + 1);
        labeling::activate_rule(tx, labeling::create_rule(tx, org_id));
      }
    });
    done = end;
  }
}

/// Delivers what is due, and returns.
void work_once(const auto& store, const onceward::RelayOptions& options) {
  onceward::Relay relay{store, options};
  billing::subscribe(relay);
  std::cout << "processed " << relay.drain_once().processed << " events\n";
}

/// Call it before any thread starts, so that all inherit the mask. Pass the result to `work`.
inline sigset_t block_stop_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

/// Delivers until one of the signals arrives.
void work(const auto& store, const onceward::RelayOptions& options, const sigset_t& stop_signals) {
  onceward::Relay relay{store, options};
  billing::subscribe(relay);
  relay.start();
  int received = 0;
  sigwait(&stop_signals, &received);
  relay.stop();
}

/// Prints each organisation's rules and quota, and throws unless they agree.
void verify(auto& store) {
  // One statement, so that it sees both tables at the same moment.
  const sql::Rows orgs = store.transact([](auto& tx) {
    return sql::run(tx.db(), R"(
      SELECT org_id, sum(rules), sum(quota)
      FROM (SELECT org_id, 1 AS rules, 0 AS quota FROM labeling_rules WHERE active
            UNION ALL
            SELECT org_id, 0, active_rules FROM billing_quota) AS counted
      GROUP BY org_id
      ORDER BY org_id)");
  });

  const auto print = [](const auto& org_id, const auto& rules, const auto& quota,
                        const auto* note) {
    std::cout << std::left << std::setw(14) << org_id << std::right << std::setw(14) << rules
              << std::setw(10) << quota << note << '\n';
  };
  print("organisation", "active rules", "quota", "");
  int wrong = 0;
  for (const auto& org : orgs) {
    const bool exact = org[1] == org[2];
    print(org[0], org[1], org[2], exact ? "" : "  wrong");
    if (!exact) ++wrong;
  }
  if (wrong > 0) {
    const onceward::Counts counts = store.status().counts;
    throw std::runtime_error{
        "wrong quotas: " + std::to_string(wrong) + " of " + std::to_string(orgs.size()) +
        "; events still to be worked: " + std::to_string(counts.pending + counts.running) +
        "; dead letters: " + std::to_string(counts.failed)};
  }
  std::cout << "Every quota is exact.\n";
}

}  // namespace commands
