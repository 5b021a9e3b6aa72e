// A shop posts each order to a signed webhook. Here the receiver is a route of the same program.

#include <cstdlib>
#include <iostream>
#include <onceward/any.hpp>
#include <onceward/inbox.hpp>
#include <onceward/webhook.hpp>

namespace http = onceward::http;
namespace inbox = onceward::inbox;
namespace webhook = onceward::webhook;

int main(int argc, char** argv) {
  const char* const secret = std::getenv("WEBHOOK_SECRET");
  if (argc != 2 || secret == nullptr) {
    std::cerr << "usage: WEBHOOK_SECRET=whsec_BASE64 webhook DATABASE\n";
    return EXIT_FAILURE;
  }
  const onceward::any::Store store = onceward::any::open(argv[1]);

  const inbox::Source shop{"shop", inbox::Source::Type::standard, {secret}};
  const http::Server server{{"127.0.0.1", 0}, inbox::Inbox{store, {.sources = {shop}}}.service()};

  const std::string url = "http://" + server.endpoint().str() + "/hooks/shop";
  onceward::Relay relay{store};

  relay.on("crm", {"order.*"}, {.max_attempts = webhook::attempts_for_a_day})
      .calls_async(webhook::Sender{{.url = url, .secret = secret}});

  relay.on("print", {"shop.*"}).calls([](const onceward::Event& event) {
    std::cout << "received " << event.tag << ' ' << event.payload << '\n';
  });

  store.transact([](auto& tx) { tx.append({"order.placed", R"({"id":7})"}); });
  // The first drain sends the webhook. It may end before the event from the inbox is due.
  const std::size_t sent = relay.drain_once().processed;
  return sent + relay.drain_once().processed == 2 ? EXIT_SUCCESS : EXIT_FAILURE;
}
