// The shop's tests. They would read the same in any framework.

#include "shop.hpp"

#include <iostream>
#include <onceward/testing.hpp>
#include <vector>

namespace {

using namespace std::chrono_literals;
namespace testing = onceward::testing;

void check(bool holds, const char* claim) {
  if (!holds) throw std::runtime_error{claim};
  std::cout << "ok: " << claim << '\n';
}

void test_shop() {
  std::filesystem::remove("shop_test.db");
  auto store = shop::open("shop_test.db");
  testing::ManualClock clock{store};

  std::vector<std::string> keys;
  onceward::Relay relay{store};
  shop::subscribe(relay, [&](const std::string& key, std::int64_t /*cents*/) {
    keys.push_back(key);
    if (keys.size() == 1) throw std::runtime_error{"the provider's reply was lost"};
    return "charge-1";
  });

  shop::place_order(store, {"order-1", 4200});
  check(testing::drain(relay).retried == 1, "the first attempt fails");
  clock.advance(2s);
  testing::drain(relay);
  check(keys.size() == 2 && keys[0] == keys[1], "the second has the same key");
  check(shop::revenue_cents(store) == 4200, "the order is counted");

  const auto event = testing::make_event(shop::OrderPaid{"order-2", 100});
  const auto state = [&] { return std::to_string(shop::revenue_cents(store)); };
  check(testing::verify_idempotent(relay, "reports.revenue", event, state).idempotent,
        "a repeat changes nothing");
}

}  // namespace

int main() try { test_shop(); } catch (const std::exception& error) {
  std::cerr << "failed: " << error.what() << '\n';
  return 1;
}
