// Usage: shop ORDER_ID CENTS

#include <iostream>

#include "shop.hpp"

namespace {

std::string charge(const std::string& idempotency_key, std::int64_t cents) {
  std::cout << "charging " + std::to_string(cents) + " cents\n";
  return "charge-" + idempotency_key;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw std::invalid_argument{"usage: shop ORDER_ID CENTS"};
  auto store = shop::open("shop.db");
  shop::place_order(store, {argv[1], std::stoll(argv[2])});

  onceward::Relay relay{store};
  shop::subscribe(relay, charge);
  relay.drain_once();

  std::cout << "revenue: " << shop::revenue_cents(store) << " cents\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
