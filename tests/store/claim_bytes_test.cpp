// How many bytes a claim takes.

#include <algorithm>
#include <onceward/operations.hpp>
#include <utility>

#include "tests/store/claims.hpp"

namespace onceward::test {
namespace {

/// An event whose payload and headers have that many bytes together, half of them in each.
NewEvent event_of(std::size_t bytes, std::optional<std::string> key = {}) {
  const std::string header(bytes / 2 - std::string_view{R"({"h":""})"}.size(), 'x');
  return {"Ping",
          '"' + std::string(bytes / 2 - 2, 'x') + '"',
          {.key = std::move(key), .headers = {{"h", header}}}};
}

TEST_CASE("a demand's bytes bound its payloads and headers, and the claim says what it lacks") {
  ON_EACH_STORE(kind);
  const std::string keys = GENERATE("none", "one", "each");
  const bool only_new = GENERATE(false, true);
  CAPTURE(keys, only_new);
  Claims box{kind};
  for (const int n : up_to(6)) {
    box.append(event_of(1000, keys == "none"
                                  ? std::nullopt
                                  : std::optional{keys == "one" ? "k" : std::to_string(n)}));
  }
  box.worker.demand().run = 100;
  box.worker.demand().bytes = 999;
  box.worker.request.only_new = only_new;
  CHECK(box.worker.claim().empty());
  box.worker.request.only_new = false;
  CHECK(box.worker.claim().empty());
  const detail::Claim short_of_bytes = box.worker.backend().claim(box.worker.request);
  CHECK(short_of_bytes.needed_bytes == std::map<std::size_t, std::size_t>{{0, 1000}});
  CHECK(box.db.count("outbox_events WHERE attempts > 0 OR claimed_until IS NOT NULL") == 0);

  box.worker.demand().bytes = 1000;
  const ClaimedRows first = box.worker.claim();
  REQUIRE(first.size() == 1);
  CHECK(first[0].bytes() == 1000);
  box.worker.settle(first, Action::processed);
  box.worker.demand().bytes = 3999;
  CHECK(box.worker.claim().size() == 3);
}

TEST_CASE("a demand's suspect, keys, waiting rows and new rows share its bytes") {
  ON_EACH_STORE(kind);
  Claims box{kind};
  box.append(event_of(1000));
  box.worker.backend().settle(std::vector{detail::Settlement{
      .ref = box.worker.claim().at(0).ref, .action = Action::release, .suspect = true}});
  box.append(event_of(1000));
  box.append(event_of(1000, "k"));
  box.worker.settle(box.worker.claim(), Action::release);
  box.append(event_of(1000));
  box.append(event_of(1000));
  box.worker.request.demands.push_back(Worker{box.store, "a first"}.demand());

  const std::size_t rows = GENERATE(1, 2, 4);
  box.worker.demand().take_suspect = true;
  box.worker.demand().bytes = rows * 1000 + 500;

  CHECK(std::cmp_equal(std::ranges::count(box.worker.claim(), 0U, &detail::ClaimedRow::demand),
                       rows));
}

TEST_CASE("a claim routes new rows only until their payloads and headers pass its bound") {
  ON_EACH_STORE(kind);
  const auto key = GENERATE(std::optional<std::string>{}, std::optional<std::string>{"k"});
  Claims box{kind};
  for (int row = 0; row < 6; ++row) box.append(event_of(1000, key));
  box.worker.demand().run = 100;
  box.worker.request.payload_bytes = 2500;
  CHECK(box.worker.claim().size() == 3);
  CHECK(box.db.count("outbox_events WHERE subscriber IS NULL") == 3);
}

TEST_CASE("the copies that a claim writes for further subscribers count towards its bound") {
  ON_EACH_STORE_BUT_D1(kind, "a claim there counts only the appended rows");
  const auto key = GENERATE(std::optional<std::string>{}, std::optional<std::string>{"k"});
  Claims box{kind};
  for (const char* name : {"x", "y", "z"}) Operations{box.store}.subscribe(name, {"Ping"});
  for (int row = 0; row < 6; ++row) box.append(event_of(2000, key));
  box.worker.demand().run = 100;
  box.worker.request.payload_bytes = 12'000;
  CHECK(box.worker.claim().size() == 2);
  CHECK(box.db.count("outbox_events WHERE subscriber IS NULL") == 4);
}

}  // namespace
}  // namespace onceward::test
