// Appends an event in the transaction of a change, and delivers it to two subscribers.
//
// Usage: quickstart [POSTGRES_URL]    (an empty database; without one it uses a SQLite file)

#include <memory>
#include <mutex>
#include <onceward/postgres.hpp>
#include <onceward/sqlite.hpp>
#include <set>
#include <string>

#include "apps/billing/sql.hpp"
#include "examples/example.hpp"

namespace {

struct RuleActivated {
  static constexpr std::string_view tag = "RuleActivated";
  std::string org_id;
  std::string rule_id;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RuleActivated, org_id, rule_id)

void create_tables(auto& db) {
  sql::run(db, "CREATE TABLE active_rules (org_id TEXT, rule_id TEXT)");
  sql::run(db, "CREATE TABLE quotas (org_id TEXT PRIMARY KEY, rules INTEGER)");
  sql::run(db, "INSERT INTO quotas VALUES ('acme', 0)");
}

void activate_rule(auto& db, const std::string& org_id, const std::string& rule_id) {
  sql::run(db, "INSERT INTO active_rules VALUES ($1, $2)", org_id, rule_id);
}

void count_active_rule(auto& db, const std::string& org_id) {
  sql::run(db, "UPDATE quotas SET rules = rules + 1 WHERE org_id = $1", org_id);
}

/// Stands for a mail service that sends one mail for each idempotency key.
class Mailer {
 public:
  void send(const std::string& org_id, const std::string& idempotency_key) {
    const std::scoped_lock lock{mutex_};
    if (keys_.insert(idempotency_key).second) std::cout << "mail to " << org_id << '\n';
  }

  [[nodiscard]] std::size_t sent() const {
    const std::scoped_lock lock{mutex_};
    return keys_.size();
  }

 private:
  mutable std::mutex mutex_;
  std::set<std::string> keys_;
};

template <class Driver>
void quickstart(onceward::Store<Driver> store) {
  store.transact([](auto& tx) { create_tables(tx.db()); });
  const auto mailer = std::make_shared<Mailer>();

  onceward::Relay relay{store};
  relay.template on<RuleActivated>("billing.quota").adds([](const RuleActivated& event, auto& tx) {
    count_active_rule(tx.db(), event.org_id);  // SQLite::Database& or pqxx::work&
  });
  relay.template on<RuleActivated>("mailer").calls(
      [mailer](const RuleActivated& event, auto& delivery) {
        mailer->send(event.org_id, delivery.idempotency_key());
      });
  relay.start();

  store.transact([](auto& tx) {
    activate_rule(tx.db(), "acme", "rule-1");
    tx.append(RuleActivated{"acme", "rule-1"});
  });

  example::wait_until([&] { return store.status().counts.processed == 2; });
  const sql::Rows quotas =
      store.transact([](auto& tx) { return sql::run(tx.db(), "SELECT rules FROM quotas"); });
  example::check(quotas.at(0).at(0) == "1", "the rule was counted once");
  example::check(mailer->sent() == 1, "one mail was sent");
}

}  // namespace

int main(int argc, char** argv) {
  return example::run([&] {
    if (argc > 1) {
      quickstart(onceward::postgres::open(std::string{argv[1]}));
    } else {
      quickstart(onceward::sqlite::open("app.db"));
    }
  });
}
