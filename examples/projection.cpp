// A projection of a ledger into balances, which is rebuilt after its handler has been mended.

#include <cstdint>
#include <onceward/rebuild.hpp>
#include <onceward/sqlite.hpp>
#include <string>

#include "examples/example.hpp"

namespace {

using onceward::sqlite::Store;

struct Posted {
  static constexpr std::string_view tag = "ledger.posted";
  std::string account;
  std::int64_t cents = 0;
};
ONCEWARD_EVENT(Posted, account, cents)

/// Delivers what is due. The first version of the handler loses the signs.
std::string project(Store& store, bool is_mended) {
  onceward::Relay relay{store};
  relay.on<Posted>("reports.balances").adds([is_mended](const Posted& posted, auto& tx) {
    example::execute(tx.db(), R"(
      INSERT INTO balances VALUES (?, ?)
      ON CONFLICT (account) DO UPDATE SET cents = cents + excluded.cents)",
                     posted.account, is_mended ? posted.cents : std::abs(posted.cents));
  });
  relay.drain_once();
  return example::value(store, "SELECT json_group_object(account, cents) FROM balances");
}

void projection() {
  auto store = onceward::sqlite::open("bank.db");
  onceward::Retention retention = store.retention();
  retention.keep = {"ledger.*"};
  store.set_retention(retention);
  store.transact([](auto& tx) {
    tx.db().exec("CREATE TABLE balances (account TEXT PRIMARY KEY, cents INTEGER) WITHOUT ROWID");
    for (const Posted& posted : {Posted{"ada", 500}, Posted{"ada", -120}, Posted{"bob", 80}}) {
      tx.append(posted, {.key = posted.account});
    }
  });
  example::check(project(store, false) == R"({"ada":620,"bob":80})", "a balance is wrong");

  onceward::rebuild(store, "reports.balances",
                    [](auto& tx) { tx.db().exec("DELETE FROM balances"); });
  example::check(project(store, true) == R"({"ada":380,"bob":80})", "a rebuild puts it right");
}

}  // namespace

int main() { return example::run(projection); }
