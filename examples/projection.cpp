// A projection of a ledger into balances. `if_newer` guards it by sequence number and needs no
// receipt, so the whole ledger can be delivered again at any time, under any ids.

#include <cstdint>
#include <onceward/sqlite.hpp>
#include <string>

#include "examples/example.hpp"

namespace {

using onceward::sqlite::Store;

struct Posted {
  static constexpr std::string_view tag = "Posted";
  std::string account;
  std::int64_t sequence = 0;
  std::int64_t cents = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Posted, account, sequence, cents)

/// The ordering key matters: the guard would skip an entry that came after a later one.
void publish_ledger(Store& store) {
  store.transact([](auto& tx) {
    SQLite::Statement entries{tx.db(),
                              "SELECT account, sequence, cents FROM ledger ORDER BY sequence"};
    while (entries.executeStep()) {
      const Posted posted{entries.getColumn(0).getString(), entries.getColumn(1).getInt64(),
                          entries.getColumn(2).getInt64()};
      tx.append(posted, {.key = posted.account});
    }
  });
}

/// The guard remembers for good what a generation has applied, so a rebuild takes a new one.
std::size_t project(const Store& store, const std::string& generation) {
  onceward::Relay relay{store};
  relay.on<Posted>("reports.balances").sets([generation](const Posted& posted, auto& tx) {
    tx.if_newer(generation, posted.account, onceward::Version{posted.sequence}, [&](auto& guarded) {
      example::execute(guarded.db(), R"(
        INSERT INTO balances VALUES (?, ?)
        ON CONFLICT (account) DO UPDATE SET cents = cents + excluded.cents)",
                       posted.account, posted.cents);
    });
  });
  return relay.drain_once().processed;
}

void projection() {
  auto store = onceward::sqlite::open("bank.db");
  store.transact([](auto& tx) {
    tx.db().exec(R"(
      CREATE TABLE balances (account TEXT PRIMARY KEY, cents INTEGER);
      CREATE TABLE ledger (account TEXT, sequence INTEGER, cents INTEGER);
      INSERT INTO ledger VALUES ('ada', 1, 500), ('ada', 2, -120), ('bob', 1, 80), ('ada', 3, 40))");
  });
  const auto deliver_everything = [&](const std::string& generation) {
    publish_ledger(store);
    example::check(project(store, generation) == 4, "the whole ledger was delivered");
    return nlohmann::json::parse(
        example::value(store, "SELECT json_group_object(account, cents) FROM balances"));
  };
  const nlohmann::json expected{{"ada", 420}, {"bob", 80}};

  example::check(deliver_everything("balances-1") == expected, "the balances are built");
  example::check(deliver_everything("balances-1") == expected, "a second time changes nothing");

  store.transact([](auto& tx) { tx.db().exec("DELETE FROM balances"); });
  example::check(deliver_everything("balances-2") == expected, "a new generation rebuilds them");
}

}  // namespace

int main() { return example::run(projection); }
