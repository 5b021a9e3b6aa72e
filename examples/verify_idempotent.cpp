// A test of your own handlers, in any framework. `verify_idempotent` catches a handler that is
// declared with `sets` although it adds.

#include <onceward/sqlite.hpp>
#include <onceward/testing.hpp>
#include <string>

#include "examples/example.hpp"

namespace {

struct PageViewed {
  static constexpr std::string_view tag = "PageViewed";
  std::string page;
};
ONCEWARD_EVENT(PageViewed, page)

/// It looks like an upsert, but it increments.
void count_view(const PageViewed& event, onceward::sqlite::Transaction& tx) {
  example::execute(tx.db(),
                   "INSERT INTO views VALUES (?, 1) ON CONFLICT (page) DO UPDATE SET n = n + 1",
                   event.page);
}

void test_handlers() {
  auto store = onceward::sqlite::open("site.db");
  store.transact(
      [](auto& tx) { tx.db().exec("CREATE TABLE views (page TEXT PRIMARY KEY, n INTEGER)"); });

  onceward::Relay relay{store};
  relay.on<PageViewed>("stats.mistaken").sets(count_view);
  relay.on<PageViewed>("stats.views").adds(count_view);

  const auto verify = [&](std::string_view subscriber) {
    return onceward::testing::verify_idempotent(
        relay, subscriber, onceward::testing::make_event(PageViewed{"/pricing"}),
        [&] { return example::value(store, "SELECT json_group_object(page, n) FROM views"); });
  };

  const onceward::testing::Verification mistaken = verify("stats.mistaken");
  example::check(!mistaken.idempotent,
                 "declared with `sets`, it is caught: " + mistaken.difference);
  example::check(verify("stats.views").idempotent, "declared with `adds`, it passes");
}

}  // namespace

int main() { return example::run(test_handlers); }
