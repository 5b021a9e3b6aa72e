#pragma once

#include <string>

#include "tests/support/connection.hpp"

namespace onceward::test {

/// The values are SQL expressions, in which `n` counts the rows from 1.
struct Shape {
  std::string tag = "'Ping'";
  std::string key = "NULL";
  std::string available_at = "1";
  std::string payload = R"('{"n":' || n || '}')";
  std::string group = "NULL";
};

/// Inserts many events with one statement.
inline void insert_events(const Connection& db, int count, const Shape& shape = {}) {
  db.sql(
      "WITH RECURSIVE numbers (n) AS (VALUES (1) UNION ALL SELECT n + 1 FROM numbers WHERE n < " +
      std::to_string(count) +
      ") INSERT INTO outbox_events (event_tag, ordering_key, available_at, payload, group_key) "
      "SELECT " +
      shape.tag + ", " + shape.key + ", " + shape.available_at + ", " + shape.payload + ", " +
      shape.group + " FROM numbers");
}

}  // namespace onceward::test
