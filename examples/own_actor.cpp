// Hands each event to an actor of the application's own CAF system, and settles it on the reply.

#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/event_based_actor.hpp>
#include <map>
#include <memory>
#include <onceward/sqlite.hpp>
#include <string>

#include "examples/example.hpp"

#if CAF_MAJOR_VERSION >= 1
#include <caf/init_global_meta_objects.hpp>
#endif

namespace {

using namespace std::chrono_literals;
using onceward::sqlite::Pending;

struct Reserve {
  static constexpr std::string_view tag = "stock.reserve";
  int items = 0;
};
ONCEWARD_EVENT(Reserve, items)

/// Keeps the stock. It knows a repeated request by its idempotency key.
caf::behavior warehouse_actor() {
  return {[stock = 10, answers = std::map<std::string, bool>{}](const std::string& key,
                                                                int items) mutable {
    const auto [answer, is_new] = answers.emplace(key, items <= stock);
    if (is_new && answer->second) stock -= items;
    return answer->second;
  }};
}

auto ask(caf::event_based_actor* self, const caf::actor& warehouse, std::string key, int items) {
#if CAF_MAJOR_VERSION >= 1
  return self->mail(std::move(key), items).request(warehouse, 10s);
#else
  return self->request(warehouse, 10s, std::move(key), items);
#endif
}

void reserve() {
#if CAF_MAJOR_VERSION >= 1
  caf::core::init_global_meta_objects();
#endif
  auto store = onceward::sqlite::open("shop.db");
  caf::actor_system_config config;
  caf::actor_system system{config};
  const caf::actor warehouse = system.spawn(warehouse_actor);
  onceward::Relay relay{store};

  relay.on<Reserve>("stock.reserve").calls_async([&](Reserve event, Pending moved) {
    // CAF copies its callbacks, so they share the Pending.
    const auto pending = std::make_shared<Pending>(std::move(moved));
    system.spawn([=](caf::event_based_actor* self) {
      ask(self, warehouse, pending->idempotency_key(), event.items)
          .then(
              [pending](bool reserved) {
                reserved ? pending->done() : pending->fail(onceward::PermanentError{"sold out"});
              },
              [pending](const caf::error&) { pending->fail(onceward::Error{"no reply"}); });
    });
  });

  store.transact([](auto& tx) {
    for (int order = 0; order < 4; ++order) tx.append(Reserve{3});
  });
  const onceward::Drained drained = relay.drain_once();
  example::check(drained.processed == 3 && drained.failed == 1, "ten items serve three orders");
}

}  // namespace

int main() { return example::run(reserve); }
