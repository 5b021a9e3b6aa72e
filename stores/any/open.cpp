#include <onceward/any_store.hpp>
#include <onceward/d1_store.hpp>
#include <onceward/postgres_store.hpp>
#include <onceward/sqlite_store.hpp>

#include "runtime/transaction/transaction_core.hpp"
#include "stores/d1/connection/request_budget.hpp"
#include "stores/postgres/connection/pool.hpp"

namespace onceward::any {

void validate(const Options& options) {
  if (options.max_connections) postgres::check_max_connections(*options.max_connections);
  if (options.requests_per_window) const d1::RequestBudget checks{*options.requests_per_window};
}

Store open(const std::string& address, const Options& options) {
  const auto untyped = [](const AnyStore& store) { return Store{detail::Access::core(store)}; };
  const Kind kind = kind_of(address, options.schema);
  if (kind == Kind::postgres) {
    postgres::Options own{.migrate = options.migrate, .schema = options.schema};
    own.max_connections = options.max_connections.value_or(own.max_connections);
    return untyped(postgres::open(address, own));
  }
  if (kind == Kind::d1) {
    d1::Options own{.migrate = options.migrate};
    own.requests_per_window = options.requests_per_window.value_or(own.requests_per_window);
    return untyped(d1::open(address, own));
  }
  return untyped(sqlite::open(address, {.migrate = options.migrate}));
}

void execute(const AnyTransaction& tx, const std::string& sql,
             const std::vector<std::optional<std::string>>& values) {
  detail::Access::transaction(tx).session().run_user_sql(sql, values);
}

void adds_sql(const Subscription<Driver, Event>& subscription, std::vector<Statement> statements) {
  const auto invoke = [all = std::move(statements)](const detail::Invocation& invocation) {
    std::vector<std::vector<detail::UserSql>> events;
    for (const Delivery& delivery : invocation.deliveries) {
      std::vector<detail::UserSql>& own = events.emplace_back();
      for (const auto& [sql, values] : all) own.push_back({&sql, values(delivery.event())});
    }
    invocation.transaction->session().run_handlers_sql(events);
  };
  detail::Access::add(
      subscription,
      detail::Handler{
          .tags = {}, .kind = detail::HandlerKind::adds, .invoke = invoke, .is_sql = true});
}

std::string migration_sql(Kind kind, int from, const std::vector<std::string>& slices,
                          const std::string& schema) {
  if (kind == Kind::postgres) return postgres::migration_sql(from, slices, schema);
  if (kind == Kind::d1) return d1::migration_sql(from, slices);
  return sqlite::migration_sql(from, slices);
}

}  // namespace onceward::any
