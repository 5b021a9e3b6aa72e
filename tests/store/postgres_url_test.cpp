#include <onceward/postgres.hpp>

#include "tests/support/catch.hpp"
#include "tests/support/database.hpp"
#include "tests/support/waiting.hpp"

namespace onceward::test {
namespace {

TEST_CASE("PostgreSQL asks for the URL again before each new connection") {
  const TestDatabase db{StoreKind::postgres};
  const Counter asked;
  postgres::Store store = postgres::open([asked, url = db.address()] {
    const char* joint = url.find('?') == std::string::npos ? "?" : "&";
    return url + joint + "application_name=" + std::to_string(asked.add());
  });
  const auto connection_number = [&] {
    return store.transact([](postgres::Transaction& tx) {
      return tx.db().exec("SHOW application_name")[0][0].as<int>();
    });
  };

  const int first = connection_number();
  db.sql(
      "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity"
      " WHERE datname = current_database() AND pid <> pg_backend_pid()");
  CHECK(connection_number() > first);
}

}  // namespace
}  // namespace onceward::test
