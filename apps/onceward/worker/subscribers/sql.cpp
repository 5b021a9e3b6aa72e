#include "apps/onceward/config/section.hpp"
#include "apps/onceward/worker/subscribers/statement.hpp"
#include "apps/onceward/worker/subscribers/types.hpp"

namespace onceward::cli {
namespace {

Attach make_executing(const std::vector<Placed<std::string>>& texts, const Surroundings& around) {
  std::vector<any::Statement> statements;
  for (const Placed<std::string>& sql : texts) {
    located(sql.place, [&] {
      const Statement parsed{sql.value, around.database};
      statements.push_back({parsed.sql(), std::bind_front(&Statement::arguments, parsed)});
    });
  }
  return [statements](const auto& subscription) { any::adds_sql(subscription, statements); };
}

MakeHandler read_sql(const Section& section) {
  section.require("sql", R"sql("INSERT INTO seen (id) VALUES (:id)")sql");
  return std::bind_front(make_executing, section.texts("sql"));
}

}  // namespace

SubscriberType sql_type() {
  return {.name = "sql",
          .keys = {"sql", "shared_commit"},
          .read = read_sql,
          .handlers = Handlers::hold_transactions,
          .destination = {"sql"}};
}

}  // namespace onceward::cli
