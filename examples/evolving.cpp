// An event's type changes while events of the earlier type are still stored. Each namespace holds
// one release of the program.

#include <chrono>
#include <cstdint>
#include <onceward/operations.hpp>
#include <onceward/sqlite.hpp>
#include <optional>
#include <string>

#include "examples/example.hpp"

namespace {

namespace first {

enum class Carrier { post, courier };
NLOHMANN_JSON_SERIALIZE_ENUM(Carrier, {{Carrier::post, "post"}, {Carrier::courier, "courier"}})

struct Shipped {
  static constexpr std::string_view tag = "parcel.shipped";
  std::int32_t grams = 0;
  Carrier carrier = Carrier::post;
  onceward::Timestamp at{};
  std::optional<std::string> note{};
};
ONCEWARD_EVENT(Shipped, grams, carrier, at, note)

}  // namespace first

namespace second {

enum class Carrier { post, courier, drone };
NLOHMANN_JSON_SERIALIZE_ENUM(Carrier, {{Carrier::post, "post"},
                                       {Carrier::courier, "courier"},
                                       {Carrier::drone, "drone"}})

struct Shipped {
  static constexpr std::string_view tag = "parcel.shipped";
  std::int64_t grams = 0;           // widened
  Carrier carrier = Carrier::post;  // has gained drone
  onceward::Timestamp at{};
  std::optional<bool> insured{};  // added
  std::optional<std::string> note{};
  std::optional<std::string> remark{};  // the new name of note
};
ONCEWARD_EVENT(Shipped, grams, carrier, at, insured, note, remark)

struct ShippedV2 {
  static constexpr std::string_view tag = "parcel.shipped.v2";
  std::int64_t milligrams = 0;
};
ONCEWARD_EVENT(ShippedV2, milligrams)

}  // namespace second

using onceward::sqlite::Store;

void weigh(onceward::sqlite::Transaction& tx, std::int64_t milligrams) {
  example::execute(tx.db(), "INSERT INTO weights VALUES (?)", milligrams);
}

void run_first_release(const Store& store) {
  onceward::Relay relay{store};
  relay.on<first::Shipped>("freight").adds([](const first::Shipped& shipped, auto& tx) {
    weigh(tx, std::int64_t{shipped.grams} * 1000);
  });
  relay.drain_once();
}

void run_second_release(const Store& store) {
  using second::Shipped, second::ShippedV2;
  onceward::Relay relay{store};
  const auto handle = [](const ShippedV2& shipped, auto& tx) { weigh(tx, shipped.milligrams); };
  relay.on<ShippedV2>("freight").adds(handle);
  relay.on<Shipped>("freight").adds([handle](const Shipped& old, auto& tx) {
    handle(ShippedV2{.milligrams = old.grams * 1000}, tx);
  });
  relay.drain_once();
}

void evolving() {
  using namespace std::chrono;
  auto store = onceward::sqlite::open("parcels.db");
  store.transact([](auto& tx) { tx.db().exec("CREATE TABLE weights (milligrams INTEGER)"); });
  const auto append = [&](const auto& event) {
    store.transact([&](auto& tx) { tx.append(event, {.key = "depot-1"}); });
  };
  const auto weights = [&] {
    return example::value(store, "SELECT group_concat(milligrams) FROM weights");
  };
  const onceward::Timestamp at = sys_days{2026y / 3 / 1} + 9h + 30min;
  const first::Shipped parcel{.grams = 3, .at = at};
  example::check(onceward::encode(parcel).payload ==
                     R"({"at":"2026-03-01T09:30:00.000Z","carrier":"post","grams":3})",
                 "the payload has a time as text, a carrier by name, and no empty member");

  // The producer is deployed too early.
  append(second::Shipped{.grams = 1, .at = at, .insured = true});
  append(second::Shipped{.grams = 2, .carrier = second::Carrier::drone, .at = at});
  run_first_release(store);
  onceward::Operations operations{store};
  example::check(weights() == "1000", "the first release ignores a member that it lacks");
  const auto causes = operations.causes();
  example::check(causes.size() == 1 && causes[0].error.find("\"carrier\"") != std::string::npos,
                 "a carrier that it lacks makes a dead letter");

  append(parcel);
  run_second_release(store);
  append(second::ShippedV2{.milligrams = 4500});
  run_second_release(store);
  example::check(weights() == "1000", "the dead letter holds back its ordering key");

  operations.requeue({.tag = "parcel.shipped", .subscriber = "freight"});
  run_second_release(store);
  example::check(weights() == "1000,2000,3000,4500", "the second release reads all, in order");
}

}  // namespace

int main() { return example::run(evolving); }
