// A shop publishes an order to Kafka and to NATS. Here the consumers are in the same program.
//
// NATS needs a stream ORDERS with the subjects events.>

#include <cstdlib>
#include <iostream>
#include <latch>
#include <memory>
#include <onceward/kafka.hpp>
#include <onceward/nats.hpp>
#include <onceward/sqlite.hpp>

namespace broker = onceward::broker;
namespace kafka = onceward::kafka;
namespace nats = onceward::nats;

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: brokers KAFKA_BROKERS NATS_URL\n";
    return EXIT_FAILURE;
  }
  const std::string brokers = argv[1];
  const std::string url = argv[2];
  const auto store = onceward::sqlite::open("shop.db");
  onceward::Relay relay{store};

  relay.on("log", {"order.*"}, broker::subscriber_options())
      .calls_async(kafka::Publisher{{.brokers = brokers}});
  relay.on("bus", {"order.*"}, broker::subscriber_options())
      .calls_async(nats::Publisher{{.url = url}});

  const auto arrivals = std::make_shared<std::latch>(2);
  relay.on("print", {"shop.*", "depot.*"}, {.concurrency = 1})
      .calls([arrivals](const onceward::Event& event) {
        std::cout << "received " << event.tag << ' ' << event.payload << '\n';
        arrivals->count_down();
      });
  store.transact([](auto& tx) { tx.append({"order.placed", R"({"id":7})", {.key = "order-7"}}); });
  // The topic then exists, if the brokers create one for its first message.
  relay.drain_once();
  relay.start();

  const kafka::Source shop{
      store, {.name = "shop", .brokers = brokers, .topics = {"outbox.event.order.placed"}}};
  const nats::Source depot{store, {.name = "depot", .url = url, .stream = "ORDERS"}};

  arrivals->wait();
  relay.stop();
}
