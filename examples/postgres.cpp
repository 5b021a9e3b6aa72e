// Appends in a pqxx transaction that the application owns, and counts the event on PostgreSQL.
//
// Usage: postgres URL    (an empty database)

#include <iostream>
#include <onceward/operations.hpp>
#include <onceward/postgres.hpp>
#include <string>

namespace {

using namespace std::chrono_literals;

struct SeatBooked {
  static constexpr std::string_view tag = "SeatBooked";
  std::string flight;
};
ONCEWARD_EVENT(SeatBooked, flight)

void book(onceward::postgres::Store& store, pqxx::connection& connection) {
  pqxx::work mine{connection};
  mine.exec("INSERT INTO seats VALUES ('LH400', '12A')");
  store.append(mine, SeatBooked{"LH400"}, {.key = "LH400"});
  mine.commit();
  store.nudge();
}

void count_seat(const SeatBooked& event, onceward::postgres::Transaction& tx) {
  tx.db().exec("INSERT INTO loads VALUES (" + tx.db().quote(event.flight) +
               ", 1) ON CONFLICT (flight) DO UPDATE SET seats = loads.seats + 1");
}

/// What an operator's tool might do after an incident. It doubles nothing.
void repair(const onceward::postgres::Store& store) {
  onceward::Operations operations{store};
  operations.requeue({.subscriber = "stats.load", .since = 2h});
  operations.replay({.subscriber = "stats.load"}, onceward::ReplayScope::missing);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw std::invalid_argument{"usage: postgres URL"};
  const std::string url = argv[1];
  auto store = onceward::postgres::open(url);
  store.transact([](auto& tx) {
    tx.db().exec("CREATE TABLE seats (flight text, seat text, PRIMARY KEY (flight, seat))");
    tx.db().exec("CREATE TABLE loads (flight text PRIMARY KEY, seats integer)");
  });

  onceward::Relay relay{store};
  relay.on<SeatBooked>("stats.load").adds(count_seat);

  pqxx::connection connection{url};
  book(store, connection);
  relay.drain_once();
  repair(store);
  relay.drain_once();

  const int seats = store.transact([](onceward::postgres::Transaction& tx) {
    return tx.db().exec("SELECT seats FROM loads").at(0).at(0).as<int>();
  });
  std::cout << "seats booked: " << seats << '\n';
  return seats == 1 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
