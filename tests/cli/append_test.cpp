#include <list>
#include <set>

#include "tests/cli/cli_outbox.hpp"

namespace onceward::test {
namespace {

std::string string_of_bytes(std::size_t bytes) { return '"' + std::string(bytes - 2, 'x') + '"'; }
std::string nested(std::size_t depth) { return std::string(depth, '[') + std::string(depth, ']'); }

/// Written apart from the library's `json::minify`, which it checks.
std::string without_whitespace(const std::string& json) {
  std::string kept;
  bool in_string = false;
  for (std::size_t at = 0; at < json.size(); ++at) {
    if (json[at] == '"') in_string = !in_string;
    if (in_string || std::string_view{" \t\r\n"}.find(json[at]) == std::string::npos)
      kept += json[at];
    if (json[at] == '\\') kept += json[++at];
  }
  return kept;
}

void check_round_trip(StoreKind kind, const std::filesystem::path& folder) {
  const CliOutbox outbox{kind};
  Words stored;
  Words shown;
  std::string array;
  for (const auto& file : json_files(folder)) {
    INFO(file);
    const std::string text = read_file(file);
    const std::string id = outbox.append({file.stem(), "-"}, text);
    CHECK(outbox.value("SELECT payload FROM outbox_events WHERE id = " + literal(id)) == text);
    shown.push_back(without_whitespace(text));
    const std::size_t first = text.find_first_not_of(" \t\r\n");
    stored.push_back(text.substr(first, text.find_last_not_of(" \t\r\n") + 1 - first));
    array += (array.empty() ? "[" : ",") + (R"({"tag":"again","payload":)" + text + "}");
  }
  REQUIRE(shown.size() > 20);
  CHECK(printed(outbox.work_once(), "payload") == shown);

  outbox.append_file(array + "]");
  CHECK(outbox.column("SELECT payload FROM outbox_events WHERE event_tag = 'again' ORDER BY id") ==
        stored);
  CHECK(printed(outbox.work_once(), "payload") == shown);
}

TEST_CASE("GitHub's webhooks go in through append and come out of work unchanged") {
  const auto folder = shared_data("github-webhooks");
  if (!folder) ONCEWARD_SKIP("../shared/data/github-webhooks is absent");
  ON_EACH_STORE(kind);
  check_round_trip(kind, *folder);
}

TEST_CASE("the JSON test suite goes in through append and comes out of work unchanged") {
  const auto folder = shared_data("json-test-suite");
  if (!folder) ONCEWARD_SKIP("../shared/data/json-test-suite is absent");
  ON_EACH_STORE(kind);
  check_round_trip(kind, *folder);
}

TEST_CASE("append stores its argument as written and prints the id") {
  ON_EACH_STORE(kind);
  const CliOutbox outbox{kind};
  for (const std::string payload :
       {R"( {"a": 1.10, "b": "\u0000é"} )", "[1,2]", "[]", "{}", "-1"}) {
    const std::string id = outbox.append({"status", payload, "--key", "k"});
    CHECK(outbox.sql("SELECT event_tag, payload, ordering_key FROM outbox_events WHERE id = " +
                     literal(id)) == Rows{{"status", payload, "k"}});
  }
  const std::string id = outbox.append({"--", "-t"});
  CHECK(outbox.rows("event_tag = '-t' AND payload = '{}' AND id = " + literal(id)) == 1);
}

TEST_CASE("work --once leaves an event that was appended with a delay") {
  ON_EACH_STORE(kind);
  const CliOutbox outbox{kind};
  outbox.append({"t", "--delay", "2h"});
  CHECK(outbox.work_once().empty());
  CHECK(outbox.number("SELECT available_at - created_at FROM outbox_events") == 7'200'000);
}

TEST_CASE("append refuses a bad event and creates no database") {
  check_refused({"append", "t", "{'a':1}"}, {"not valid JSON", "byte 2"});
  check_refused({"append", "t", ""}, {"not valid JSON"});
  check_refused({"append", "t", "-"}, {"not valid JSON"});
  check_refused({"append", "t", "\"\xff\""}, {"UTF-8"});
  check_refused({"append", ""}, {"tag"});
  check_refused({"append", "t", "--key", ""}, {"key"});
  check_refused({"append", "t", "--key=", "1"}, {"key"});
  check_refused({"append", "t", "--operation-id", ""}, {"operation id"});
  check_refused({"append", "t", "--delay", "5"}, {"--delay", "30s"});
}

TEST_CASE("an event at every limit goes in through append and comes out of work") {
  ON_EACH_STORE(kind);
  const CliOutbox outbox{kind};
  const std::string name(limits::name_bytes, 'n');
  const Words payloads{nested(limits::json_nesting), string_of_bytes(limits::payload_bytes)};
  outbox.append_file(R"({"tag":"t","payload":)" + payloads[0] + "}");
  outbox.append({name, "-", "--key", name, "--operation-id", name}, payloads[1]);
  const Words came_out = printed(outbox.work_once(print_all + "timeout = '1h'"), "payload");
  const bool same = std::multiset(came_out.begin(), came_out.end()) ==
                    std::multiset(payloads.begin(), payloads.end());
  CHECK(same);
}

TEST_CASE("append names the limit that an event passes") {
  const std::string name(limits::name_bytes + 1, 'n');
  check_refused({"append", name}, {"tag", "255"});
  check_refused({"append", "t", "--key", name}, {"key", "255"});
  check_refused({"append", "t", "--operation-id", name}, {"operation id", "255"});
  check_refused({"append", "t", nested(limits::json_nesting + 1)}, {"512"});
  const std::string large = string_of_bytes(limits::payload_bytes + 1);
  check_failure(run_onceward({"append", "t", "-"}, {.input = large}), 2, {"25 MiB"});
  check_refused({"append", "--file", "e"}, {"e:1:", "25 MiB"}, "e",
                R"({"tag":"t","payload":)" + large + "}");
}

TEST_CASE("an event with millions of members or headers is refused without holding them all") {
  std::string members = R"("0":"")";
  for (int n = 1; n < 1'500'000; ++n) members += ",\"" + std::to_string(n) + R"(":"")";
  const auto peak_kib = [](const std::string& event, const std::string& cause) {
    const Finished finished =
        run({"time", "--format=%M", ONCEWARD_PROGRAM, "append", "--db=app.db", "--file", "-"},
            {.input = event});
    CHECK(finished.status == 2);
    CHECK_THAT(finished.err, contains(cause));
    return std::stoi(lines_of(finished.err).back());
  };
  const int as_text =
      peak_kib(R"({"tag":"t","paylod":)" + string_of_bytes(members.size()) + "}", "paylod");
  const int bound_kib = as_text + 20'000;
  CHECK(peak_kib("{" + members + "}", "unknown key") < bound_kib);
  CHECK(peak_kib(R"({"tag":"t","payload":1,"headers":{)" + members + "}}", "64 KiB") < bound_kib);
}

TEST_CASE("append gives up on input that never ends") {
  const std::string endless =
      R"({ printf '{"tag":"t","payload":"'; tr '\0' x </dev/zero; } 2>&- | "$@")";
  const CliOutbox outbox{StoreKind::sqlite};
  for (const std::string mode : {"t", "--file"}) {
    Words command = outbox.command({"append", mode, "-"});
    command.insert(command.begin(), {"sh", "-c", endless, "sh"});
    check_failure(run(command), 2, {"stdin", "25 MiB"});
  }
}

TEST_CASE("sixteen processes that race on one operation id append one event") {
  ON_EACH_STORE(kind);
  const CliOutbox outbox{kind};
  std::list<Process> racers;
  for (const std::string& n : numbers(16)) {
    racers.emplace_back(outbox.command({"append", "t", n, "--operation-id", "order-1:placed"}));
  }
  std::set<std::string> outputs;
  for (Process& racer : racers) {
    const Finished finished = racer.wait();
    INFO(finished.err);
    CHECK(finished.status == 0);
    outputs.insert(finished.out);
  }
  CHECK(outputs == std::set{outbox.value("SELECT id FROM outbox_events") + "\n"});
}

TEST_CASE("append says that it committed when it cannot print the id") {
  const CliOutbox outbox{StoreKind::sqlite};
  const Finished finished = outbox.run({"append", "t"}, {.closed_stdout = true});
  check_failure(finished, 1,
                {"stdout", "did commit", outbox.value("SELECT id FROM outbox_events")});
}

}  // namespace
}  // namespace onceward::test
