// Keeps tenants apart with PostgreSQL's row-level security, from a request to the last handler.
//
// Usage: tenants URL    (an empty database, and a role that may create roles)

#include <iostream>
#include <onceward/postgres.hpp>
#include <span>
#include <string>

namespace {

struct OrderPlaced {
  static constexpr std::string_view tag = "order.placed";
  int cents = 0;
};
ONCEWARD_EVENT(OrderPlaced, cents)

struct InvoiceDue {
  static constexpr std::string_view tag = "invoice.due";
  int cents = 0;
};
ONCEWARD_EVENT(InvoiceDue, cents)

constexpr const char* schema = R"(
  DO $$ BEGIN CREATE ROLE tenant_user; EXCEPTION WHEN duplicate_object THEN END $$;
  CREATE TABLE totals (tenant text PRIMARY KEY, cents integer);
  INSERT INTO totals VALUES ('acme', 0), ('bolt', 0);
  GRANT SELECT, UPDATE ON totals TO tenant_user;
  ALTER TABLE totals ENABLE ROW LEVEL SECURITY;
  CREATE POLICY own_rows ON totals USING (tenant = current_setting('app.tenant')))";

/// The tenant of the request that this thread serves.
thread_local std::string request_tenant;

void stamp_appends(const onceward::postgres::Store& store) {
  store.around([](std::span<onceward::NewEvent> events, const auto& next) {
    for (onceward::NewEvent& event : events) {
      if (!request_tenant.empty()) event.options.headers.emplace("tenant", request_tenant);
    }
    next();
  });
}

/// A request may come twice under one id.
void place_order(const onceward::postgres::Store& store, pqxx::connection& connection,
                 const std::string& request_id, int cents) {
  pqxx::perform([&] {
    pqxx::work mine{connection};
    auto tx = store.join(mine);
    tx.once("shop.requests", request_tenant + ':' + request_id,
            [&](auto& first) { first.append(OrderPlaced{cents}); });
    mine.commit();
    tx.committed();
  });
}

void deliver(const onceward::postgres::Store& store) {
  onceward::Relay relay{store, {.inherit_headers = {"tenant"}}};
  relay.around([](const auto& attempt, const auto& next) {
    if (auto* tx = attempt.transaction()) {
      // An event with no tenant gets the empty one, which sees no rows.
      onceward::Headers headers = attempt.event().headers;
      const std::string tenant = tx->db().quote(headers["tenant"]);
      tx->db().exec("SET LOCAL ROLE tenant_user; SET LOCAL app.tenant = " + tenant);
    }
    next();
  });

  relay.on<OrderPlaced>("shop.invoice").adds([](const OrderPlaced& order, auto& tx) {
    tx.append(InvoiceDue{order.cents});
  });
  // It has no WHERE, and the policy shows it only its own tenant's row.
  relay.on<InvoiceDue>("shop.totals").adds([](const InvoiceDue& invoice, auto& tx) {
    tx.db().exec("UPDATE totals SET cents = cents + " + std::to_string(invoice.cents));
  });
  relay.drain_once();
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw std::invalid_argument{"usage: tenants URL"};
  auto store = onceward::postgres::open(argv[1]);
  store.add_slice("shop");
  stamp_appends(store);
  pqxx::connection connection{argv[1]};
  pqxx::nontransaction{connection}.exec(schema);

  request_tenant = "acme";
  place_order(store, connection, "request-1", 500);
  place_order(store, connection, "request-1", 500);
  request_tenant = "bolt";
  place_order(store, connection, "request-2", 70);
  request_tenant.clear();
  deliver(store);

  const char* const query =
      "SELECT string_agg(tenant || ' ' || cents, ', ' ORDER BY tenant) FROM totals";
  const auto totals = pqxx::nontransaction{connection}.exec(query)[0][0].as<std::string>();
  std::cout << totals << '\n';
  return totals == "acme 500, bolt 70" ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
