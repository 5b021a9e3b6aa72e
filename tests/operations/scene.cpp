#include "tests/operations/scene.hpp"

#include <stdexcept>

namespace onceward::test {

Numbers Scene::deliver(const std::string& subscriber, const std::function<void(int)>& first) const {
  Numbers got;
  Relay relay{store, logged()};
  relay.on<Ping>(subscriber).calls([&](const Ping& ping, Call&) {
    if (first) first(ping.n);
    got.push_back(ping.n);
  });
  testing::drain(relay);
  return got;
}

void Scene::apply(const std::string& subscriber) const {
  Relay relay{store, logged()};
  relay.on<Ping>(subscriber).adds(add_effect);
  testing::drain(relay);
}

void reject(int n) { throw PermanentError{"order " + std::to_string(n) + " has no customer"}; }

void stumble(int n) { throw std::runtime_error{"timed out on " + std::to_string(n)}; }

}  // namespace onceward::test
