#pragma once

#include "tests/support/catch.hpp"
#include "tests/support/database.hpp"

namespace onceward::test {

/// A login without any privilege. Roles belong to the server, so it takes the database's name.
class Role {
 public:
  explicit Role(const TestDatabase& db)
      : db_{&db}, name_{db.value("SELECT lower(current_database())")} {
    db.sql("CREATE ROLE " + name_ + " LOGIN PASSWORD 'test'");
  }
  Role(const Role&) = delete;
  Role& operator=(const Role&) = delete;
  ~Role() { CHECK_NOTHROW(db_->sql("DROP OWNED BY " + name_ + " CASCADE; DROP ROLE " + name_)); }

  [[nodiscard]] const std::string& name() const { return name_; }

  [[nodiscard]] std::string url() const {
    const std::string& url = db_->address();
    return url + (url.find('?') == std::string::npos ? "?" : "&") + "password=test&user=" + name_;
  }

  [[nodiscard]] Store open(const OpenOptions& options) const {
    return open_store(StoreKind::postgres, url(), options);
  }

 private:
  const TestDatabase* db_;
  std::string name_;
};

}  // namespace onceward::test
