// Appends an event in the transaction of a change, and delivers it to two subscribers.
// It needs only Onceward::sqlite, and makes app.db in the working directory.

#include <SQLiteCpp/VariadicBind.h>

#include <iostream>
#include <memory>
#include <onceward/sqlite.hpp>
#include <string>
#include <thread>

namespace {

struct RuleActivated {
  static constexpr std::string_view tag = "RuleActivated";
  std::string org_id;
  std::string rule_id;
};
ONCEWARD_EVENT(RuleActivated, org_id, rule_id)

void create_tables(SQLite::Database& db) {
  db.exec("CREATE TABLE IF NOT EXISTS activations (org_id TEXT, rule_id TEXT)");
  db.exec("CREATE TABLE IF NOT EXISTS quotas (org_id TEXT PRIMARY KEY, rules INTEGER)");
}

void activate_rule(SQLite::Database& db, const char* org_id, const char* rule_id) {
  SQLite::Statement insert{db, "INSERT INTO activations VALUES (?, ?)"};
  SQLite::bind(insert, org_id, rule_id);
  insert.exec();
}

void count_active_rule(SQLite::Database& db, const std::string& org_id) {
  SQLite::Statement count{
      db, "INSERT INTO quotas VALUES (?, 1) ON CONFLICT DO UPDATE SET rules = rules + 1"};
  count.bind(1, org_id);
  count.exec();
}

/// Stands for a mail service, which would send one mail for each idempotency key.
struct Mailer {
  std::string from = "rules@example.com";

  void send(const std::string& org_id, const std::string& idempotency_key) const {
    std::cout << "mail from " + from + " to " + org_id + ", key " + idempotency_key + "\n";
  }
};

}  // namespace

int main() try {
  const auto mailer = std::make_shared<Mailer>();

  auto store = onceward::sqlite::open("app.db");  // or onceward::postgres::open(url)

  store.transact([](auto& tx) { create_tables(tx.db()); });

  onceward::Relay relay{store};
  relay.on<RuleActivated>("billing.quota").adds([](const RuleActivated& event, auto& tx) {
    count_active_rule(tx.db(), event.org_id);  // SQLite::Database& or pqxx::work&
  });
  relay.on<RuleActivated>("mailer").calls([mailer](const RuleActivated& event, auto& delivery) {
    mailer->send(event.org_id, delivery.idempotency_key());
  });
  relay.start();

  store.transact([](auto& tx) {
    activate_rule(tx.db(), "acme", "rule-1");
    tx.append(RuleActivated{"acme", "rule-1"});
  });

  // A server would go on with its own work here.
  const auto busy = [](const onceward::Counts& rows) { return rows.pending + rows.running > 0; };
  while (busy(store.status().counts)) std::this_thread::sleep_for(std::chrono::milliseconds{10});

  const int rules = store.transact(
      [](auto& tx) { return tx.db().execAndGet("SELECT rules FROM quotas").getInt(); });
  std::cout << "acme's quota counts " << rules << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
