#include "tests/support/database.hpp"

#include <algorithm>
#include <cstdlib>
#include <stdexcept>

#include "tests/support/d1_server.hpp"

namespace onceward::test {
namespace {

/// A directory's name is unique on this machine for as long as the database lives.
std::string database_named_after(const TempDir& directory) {
  std::string name = directory.path().filename();
  std::ranges::replace(name, '-', '_');
  return name;
}

std::string new_address(StoreKind kind, const TempDir& directory) {
  if (kind == StoreKind::sqlite) return directory.file("test.db");
  if (kind == StoreKind::d1) return D1Server::create_database();
  return with_database(postgres_server(), database_named_after(directory));
}

void on_server(const std::string& statement) {
  Connection{StoreKind::postgres, postgres_server()}.sql(statement);
}

}  // namespace

std::string postgres_server() {
  const char* url = std::getenv("ONCEWARD_TEST_POSTGRES");
  if (url == nullptr) {
    throw std::runtime_error{
        "ONCEWARD_TEST_POSTGRES is not set. Run scripts/test, or set it to a superuser's URL, such "
        "as postgres://postgres@127.0.0.1:5432/postgres"};
  }
  return url;
}

std::string with_database(const std::string& url, const std::string& database) {
  const std::size_t query = std::min(url.find('?'), url.size());
  const std::size_t path = std::min(url.find('/', url.find("://") + 3), query);
  return url.substr(0, path) + '/' + database + url.substr(query);
}

TestDatabase::TestDatabase(StoreKind kind) : Connection{kind, new_address(kind, *this)} {
  if (kind != StoreKind::postgres) return;
  created_ = '"' + database_named_after(*this) + '"';
  on_server("CREATE DATABASE " + created_ + " TEMPLATE template0 ENCODING 'UTF8'");
}

TestDatabase::TestDatabase(std::string url) : Connection{StoreKind::postgres, std::move(url)} {}

TestDatabase::~TestDatabase() {
  disconnect();
  try {
    if (kind() == StoreKind::d1) D1Server{address()}.remove_database();
    if (!created_.empty()) on_server("DROP DATABASE " + created_ + " WITH (FORCE)");
  } catch (const std::exception&) {
    // Ignored: a database that stays behind harms no other test.
  }
}

}  // namespace onceward::test
