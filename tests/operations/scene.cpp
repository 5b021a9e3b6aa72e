#include "tests/operations/scene.hpp"

#include <onceward/doctor.hpp>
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

Numbers Scene::deliver(const std::string& subscriber, const Words& tags,
                       const SubscriberOptions& options) const {
  Numbers got;
  Relay relay{store, logged()};
  relay.on(subscriber, tags, options).calls([&](const Event& event) {
    got.push_back(number_of(event));
  });
  testing::drain(relay);
  return got;
}

void Scene::apply(const std::string& subscriber, const SubscriberOptions& options) const {
  Relay relay{store, logged()};
  relay.on<Ping>(subscriber, options).adds(add_effect);
  testing::drain(relay);
}

EventId Scene::append_as(const std::string& tag, int n, AppendOptions options) {
  return append({tag, encode(Ping{n}).payload, std::move(options)});
}

Words Scene::timers() const {
  Words names;
  for (const Timer& timer : operations.timers().timers) names.push_back(timer.name);
  return names;
}

std::string Scene::notes() const {
  std::string text;
  for (const std::string& note : doctor(store).notes) text += note + '\n';
  return text;
}

std::string in_short(const Diagnosis& diagnosis) {
  std::string text;
  for (const Finding& finding : diagnosis.findings) {
    text += (text.empty() ? "" : ", ") + std::string{to_string(finding.kind)};
    if (!finding.at_risk) text += " (warning)";
  }
  return text;
}

// The server that the tests share runs without fsync. And by a scene's clock, which is ahead of
// the server's, even the store's NOTIFY is a long transaction.
Diagnosis examine(const Scene& scene) {
  Diagnosis diagnosis = doctor(scene.store);
  std::erase_if(diagnosis.findings, [](const Finding& finding) {
    return finding.problem.find("fsync is off") != std::string::npos ||
           finding.kind == Finding::Kind::long_transaction;
  });
  return diagnosis;
}

std::string findings(const Scene& scene) { return in_short(examine(scene)); }

std::string words(const Scene& scene, std::size_t which) {
  const Finding finding = examine(scene).findings.at(which);
  return finding.problem + " " + finding.cure;
}

Explanation Scene::why(const EventId& id) const { return operations.why(id).at(0); }

std::string Scene::reasons(const EventId& id) const {
  std::string text;
  for (const Explanation& each : operations.why(id)) {
    text += (text.empty() ? "" : ", ") + each.subscriber.value_or("-") + ": " +
            std::string{to_string(each.reason)};
  }
  return text;
}

int number_of(Event event) {
  event.tag = Ping::tag;
  return decode<Ping>(event).n;
}

void reject(int n) { throw PermanentError{"order " + std::to_string(n) + " has no customer"}; }

void stumble(int n) { throw std::runtime_error{"timed out on " + std::to_string(n)}; }

}  // namespace onceward::test
