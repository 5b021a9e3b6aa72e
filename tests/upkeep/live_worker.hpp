#pragma once

#include "tests/operations/scene.hpp"

namespace onceward::test {

/// A running relay with one subscriber, whose lookout makes its rounds often.
struct LiveWorker {
  /// Returns when the database says that it is alive.
  LiveWorker(Scene& own_scene, const Store& store, const std::string& name,
             const Words& tags = {"Ping"}, const SubscriberOptions& options = {})
      : scene{&own_scene},
        relay{store, own_scene.logged({.poll_interval = std::chrono::milliseconds{20}})} {
    relay.on(name, tags, options).calls([got = got, gate = gate](const Event& event) {
      got.add(number_of(event));
      if (number_of(event) == blocking) gate.pass();
    });
    const std::int64_t before = scene->db.count("outbox_workers");
    relay.start();
    REQUIRE(eventually([&] { return scene->db.count("outbox_workers") > before; }));
  }
  LiveWorker(Scene& own_scene, const std::string& name, const Words& tags = {"Ping"},
             const SubscriberOptions& options = {})
      : LiveWorker{own_scene, own_scene.store, name, tags, options} {}
  LiveWorker(const LiveWorker&) = delete;
  LiveWorker& operator=(const LiveWorker&) = delete;
  ~LiveWorker() { gate.open(); }

  /// Moves the scene's clock on until the condition holds.
  [[nodiscard]] bool in_time(const std::function<bool()>& condition) const {
    return eventually([&] {
      if (condition()) return true;
      scene->clock.advance(std::chrono::seconds{10});
      return false;
    });
  }

  /// The handler of an event with this number waits at the gate.
  static constexpr int blocking = 99;

  Scene* scene;
  Journal<int> got;
  Gate gate;
  Relay relay;
};

}  // namespace onceward::test
