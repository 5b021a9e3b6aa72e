#include <map>

#include "tests/cli/cli_outbox.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;

const std::string good_line = "{\"tag\":\"t\",\"payload\":1}\n";

std::string replaced(const std::string& text, const std::string& newline) {
  std::string result;
  for (const char byte : text) result += byte == '\n' ? newline : std::string{byte};
  return result;
}

std::string utf16(std::u16string_view text, bool little_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(little_endian ? unit : unit >> 8U);
    bytes += static_cast<char>(little_endian ? unit >> 8U : unit);
  }
  return bytes;
}

/// One text, given in both encodings, as editors and shells save it.
std::map<std::string, std::string> saved_forms(const std::string& text,
                                               const std::u16string& wide) {
  return {{"plain", text},
          {"byte-order mark", "\xEF\xBB\xBF" + text},
          {"CRLF", replaced(text, "\r\n")},
          {"blank lines", "\n" + replaced(text, "\n \n")},
          {"trailing spaces", replaced(text, " \t\n")},
          {"no final newline", text.substr(0, text.size() - 1)},
          {"UTF-16 LE", utf16(u"\uFEFF" + wide, true)},
          {"UTF-16 BE", utf16(u"\uFEFF" + wide, false)}};
}

#define SAVED_FORMS(text) saved_forms(text, u"" text)

void check_events_refused(const std::string& content, const Words& parts) {
  INFO(content);
  check_refused({"append", "--file", "e.jsonl"}, parts, "e.jsonl", content);
}

void check_config_refused(const std::string& content, const Words& parts) {
  INFO(content);
  check_refused({"work", "--once", "--config", "w.toml"}, parts, "w.toml", content);
}

TEST_CASE("an event file gives the same events however it was saved") {
  const auto forms = GENERATE(
      SAVED_FORMS(
          "{\"tag\":\"é\",\"payload\":[1.10, \"€😀\"]}\n{\"payload\":\"}\\\"\",\"tag\":\"b\"}\n"),
      SAVED_FORMS("[\n{\"tag\":\"é\",\n\"payload\":[1.10, "
                  "\"€😀\"]},\n{\"payload\":\"}\\\"\",\"tag\":\"b\"}\n]\n"));
  const CliOutbox outbox{StoreKind::sqlite};
  for (const auto& [form, content] : forms) {
    INFO(form);
    CHECK(outbox.append({"--file", outbox.files().write("my évents", content)}) ==
          "appended 2 events");
    CHECK(outbox.sql("SELECT event_tag, payload FROM outbox_events ORDER BY id") ==
          Rows{{"é", R"([1.10, "€😀"])"}, {"b", R"("}\"")"}});
    outbox.sql("DELETE FROM outbox_events");
  }
}

TEST_CASE("UTF-16 is read whole however it falls across reads and is named when broken") {
  std::u16string wide;
  std::string narrow;
  for (int i = 0; i < 40'000; ++i) {
    wide += u"😀x";
    narrow += "😀x";
  }
  const CliOutbox outbox{StoreKind::sqlite};
  outbox.append({"t", "-"}, utf16(u"\uFEFF\"" + wide + u"\"", true));
  const bool same = outbox.value("SELECT payload FROM outbox_events") == '"' + narrow + '"';
  CHECK(same);
  check_events_refused(utf16(u"\uFEFF{\"tag\":\"" + wide.substr(1), true), {"UTF-16"});
  check_events_refused(utf16(u"\uFEFF\n", true) + "x", {"UTF-16"});
  check_events_refused(std::string{"\xFF\xFE\0\0{\0\0\0", 8}, {"UTF-32"});
  for (const bool little_endian : {true, false}) {
    check_events_refused(utf16(u"{}", little_endian), {"no byte-order mark", "save it as UTF-8"});
  }
}

TEST_CASE("a fault in an event file is named with its line") {
  const auto check_third = [](const std::string& line, const std::string& part) {
    check_events_refused(good_line + "\r\n" + line + "\n" + good_line, {"e.jsonl:3: ", part});
  };
  check_third(R"(  {"tag":"t","payload":nope})", "invalid JSON at column 24");
  check_third(R"({"tag":"t","payload":{"a":1})", "invalid JSON");
  check_third(R"({"tag":"t","paylod":1})", R"(did you mean "payload"?)");
  check_third(R"({"tag":"t","payload":1,"created_at":5})", R"(unknown key "created_at")");
  check_third(R"({"tag":"t"})", R"(no "payload")");
  check_third(R"({"payload":1})", R"(no "tag")");
  check_third(R"({"tag":"","payload":1})", "tag");
  check_third(R"({"tag":"t","tag":"u","payload":1})", "twice");
  check_third(R"({"tag":"t","payload":1,"key":7})", R"("key" must be a string)");
  check_third(R"({"tag":"t","payload":1,"id":"order-1"})", "UUID");
  check_third(R"({"tag":"t","payload":1,"headers":["a"]})", "object of strings");
  check_third(R"({"tag":"t","payload":1,"headers":{"n":1}})", "headers.n");
  check_third(R"({"tag":"t","payload":1},)", "one event a line");
  check_third("{", "one event a line");
  check_third("tag,payload", "expected an event");
  check_third("// a note", "no comments");
  check_third(R"({"tag":"t","payload":NaN})", "no NaN");
  check_third(R"({"tag":"t","payload":[1, ]})", "remove the comma");

  const std::string start = "[\n" + good_line;
  check_events_refused(start + ",{\"tag\":\"t\",\n\"payload\":\n 01}]",
                       {"e.jsonl:5: ", "invalid JSON"});
  check_events_refused(start + good_line + "]", {"e.jsonl:3: ", "expected , or ]"});
  check_events_refused(start + ",]", {"e.jsonl:3: ", "comma"});
  check_events_refused(start + "]\n[]", {"e.jsonl:4: ", "after the array"});
  check_events_refused(start, {"e.jsonl:3: ", "cut short"});
}

TEST_CASE("an event file with no events appends none") {
  const CliOutbox outbox{StoreKind::sqlite};
  for (const std::string content : {"", "\n", " [ ] "}) {
    CHECK(outbox.append_file(content) == "appended 0 events");
  }
}

TEST_CASE("an event file skips known ids and operation ids") {
  ON_EACH_STORE(kind);
  const CliOutbox outbox{kind};
  const std::string events = R"(
{"tag":"a","payload":1,"id":"017F22E2-79B0-7CC3-98C4-DC0C0C07398F","key":null}
{"tag":"b","payload":2,"operation_id":"once"}
)";
  CHECK(outbox.append_file(events + events) == "appended 2 events, skipped 2 repeats");
  CHECK(outbox.append_file(events + good_line) == "appended 1 event, skipped 2 repeats");
  CHECK(outbox.rows() == 3);
  CHECK(outbox.rows("id = '017f22e2-79b0-7cc3-98c4-dc0c0c07398f'") == 1);
}

TEST_CASE("a long event file is appended in order or not at all") {
  ON_EACH_STORE(kind);
  const CliOutbox outbox{kind};
  const std::string id = outbox.append({"t", "1"});
  const std::string events = numbered_events(2500);
  const std::string conflict = R"({"tag":"t","payload":2,"id":")" + id + "\"}\n";
  check_failure(outbox.run({"append", "--file", "-"}, {.input = events + conflict + events}), 2,
                {"stdin:2501: ", id});
  check_failure(outbox.run({"append", "--file", "-"}, {.input = events + "{]"}), 2,
                {"stdin:2501: "});
  check_failure(outbox.run({"append", "--file", "-"},
                           {.env = {{"TMPDIR", outbox.files().file("absent")}}, .input = events}),
                1, {"TMPDIR"});
  CHECK(outbox.rows() == 1);

  outbox.sql("DELETE FROM outbox_events");
  CHECK(outbox.append_file(events) == "appended 2500 events");
  CHECK(printed(outbox.work_once(), "payload") == numbers(2500));
}

TEST_CASE("append holds no lock while its input is still coming") {
  const CliOutbox outbox{StoreKind::sqlite};
  // The second append runs when the first has read far more than a pipe holds.
  Words command = outbox.command({"append"});
  command.insert(command.begin(),
                 {"sh", "-c", R"({ cat; "$@" between >&2; true; } | "$@" --file -)", "sh"});
  const Finished finished = run(command, {.input = numbered_events(10'000)});
  CHECK(finished.out == "appended 10000 events\n");
  CHECK(outbox.value("SELECT event_tag FROM outbox_events ORDER BY rowid LIMIT 1") == "between");
}

TEST_CASE("the lines of a stdout subscriber are an event file") {
  const CliOutbox from{StoreKind::sqlite};
  const CliOutbox to{StoreKind::postgres};
  from.append_file(good_line + R"({"tag":"t","payload":[2],"key":"k","headers":{"a":"b"}})");
  to.append_file(from.work_once());
  const std::string all =
      "SELECT id, event_tag, payload, ordering_key, headers FROM outbox_events ORDER BY id";
  CHECK(to.sql(all) == from.sql(all));
  CHECK(to.rows() == 2);
}

TEST_CASE("a worker's file gives the same worker however it was saved") {
  const CliOutbox outbox{StoreKind::sqlite};
  for (const auto& [form, content] :
       SAVED_FORMS("[[subscriber]]\nname = 'print'\ntype = \"stdout\"\ntags = [\n'é😀.*',\n]\n")) {
    INFO(form);
    outbox.append({"é😀.placed", "1"});
    CHECK(printed(outbox.work_once(content), "payload") == Words{"1"});
  }
}

TEST_CASE("a worker's file that was pasted, or written as another format, is told its slip") {
  const auto [line, slip] = GENERATE(table<std::string, std::string>({
      {"timeout\u00A0= '1s'", "no-break space"},
      {"\u00A0\u00A0timeout = '1s'", "no-break space"},
      {"timeout = '1s'\u202F", "no-break space"},
      {"\u200Btimeout = '1s'", "invisible character"},
      {"\uFEFF[relay]", "invisible character"},
      {"```", "Markdown fence"},
      {"timeout = “1s”", "curly quotes"},
      {"timeout = \"1s”", "curly quotes"},
      {"<<<<<<< HEAD", "merge conflict"},
      {"// later", "a comment starts with #"},
      {"timeout: 1s", "not YAML"},
      {"timeout = 1s", "in quotes"},
      {"migrate = False", "lower case"},
      {R"(db = "C:\Data\app.db")", "single quotes"},
  }));
  check_config_refused(print_all + line + "\n", {"w.toml:5: invalid TOML", slip});
}

TEST_CASE("an odd character in a string or a comment is not blamed for another fault of its line") {
  check_config_refused(print_all + "name = '“a”\u00A0b' # ‘c’\n",
                       {"w.toml:5: ", ": Error while parsing"});
}

TEST_CASE("a store's share in a worker's file is checked, whichever store is used") {
  check_config_refused("[d1]\nrequests_per_window = 9", {"w.toml:2: ", "at least 10"});
  check_config_refused("[d1]\nrequests = 500", {"w.toml:2: ", "requests_per_window"});
  check_config_refused("[postgres]\nmax_connections = 2", {"w.toml:2: ", "at least 3"});
}

TEST_CASE("a fault in a worker's file is named with its line") {
  const auto check_fifth = [](const std::string& line, const std::string& part) {
    check_config_refused(print_all + line, {"w.toml:5: ", part});
  };
  check_fifth("timout = '1s'",
              R"(unknown key "timout" in subscriber "print"; did you mean "timeout"?)");
  check_fifth("sql = 'SELECT 1'", R"(unknown key "sql")");
  check_fifth("timeout = 30", R"(such as "30s")");
  check_fifth("timeout = 'soon'", "not a duration");
  check_fifth("timeout = 30s", "invalid TOML");
  check_fifth("lease = '99ms'", "too short to be renewed");
  check_fifth("max_attempts = 0", R"("unlimited")");
  check_fifth("concurrency = 4294967297", "whole number");
  check_fifth("[rely]", R"(did you mean "relay"?)");
  check_fifth("[[relay]]", "one table");
  check_fifth("[inbox]\nlisten = '127.0.0.1:0'", "token_env");
  check_fifth("[admin]", "listen");

  const auto check_sixth = [](const std::string& lines, const std::string& part) {
    check_config_refused(print_all + lines, {"w.toml:6: ", part});
  };
  check_sixth(print_all, "already a subscriber");
  check_sixth("[relay]\ndeliver_twice = 'yes'", "true or false");
  check_sixth("[relay]\npoll_interval = '0s'", "poll_interval");
  check_sixth("[retention]\ninterval = '0s'", "interval");
  check_sixth("[retention]\nprocessed = '40d'", "outlive");
  check_sixth("[retention]\nreceipts = '1d'\nprocessed = '2d'", "outlive");
  check_sixth("[[subscriber]]\ntype = 'stdot'", R"(did you mean "stdout"?)");
  check_sixth("[[subscriber]]\nurl = ''\ntype = 'webhook'\nname = 'b'\ntags = 't'", "https://");
  check_sixth("[[subscriber]]\ntyp = 'sql'", R"(did you mean "type"?)");
  check_sixth("[[subscriber]]\nname = 'Stats.x'\ntype = 'stdout'\ntags = 't'", "slice");
  check_sixth("[[subscriber]]\ntags = ['*.x']\nname = 'b'\ntype = 'stdout'", "prefix");
  check_sixth("[[subscriber]]\ntags = []\nname = 'b'\ntype = 'stdout'", "one or more");

  check_config_refused("[[subscriber]]\nname = 'a'\ntype = 'stdout'",
                       {"w.toml:1: ", R"(no "tags")"});
  check_config_refused("[subscriber]\nname = 'a'", {"w.toml:1: ", "[[subscriber]]"});
  check_config_refused("\ndb = 'mysql://localhost/app'", {"w.toml:2: ", "mysql"});
  check_config_refused("", {"[[subscriber]]"});
}

TEST_CASE("work stores the retention that its file gives and keeps the rest") {
  ON_EACH_STORE(kind);
  const CliOutbox outbox{kind};
  outbox.work_once(print_all + "[retention]\nprocessed = '1h'\nreceipts = '2h'");
  CHECK(outbox.open().retention() == Retention{1h, 2h});
  outbox.work_once(print_all + "[retention]\ninterval = '5m'");
  CHECK(outbox.open().retention() == Retention{1h, 2h});
  outbox.work_once(print_all + "[retention]\nprocessed = '30m'");
  CHECK(outbox.open().retention() == Retention{30min, 2h});
  check_failure(run(outbox.worker(print_all + "[retention]\nprocessed = '3h'")), 2,
                {":6: ", "outlive"});
  CHECK(outbox.open().retention() == Retention{30min, 2h});

  outbox.append({"t"});
  check_failure(outbox.run({"work", "--once", "--config",
                            outbox.config(print_all + "[retention]\nprocessed = '3h'")}),
                2, {":6: ", "outlive"});
  CHECK(outbox.rows("attempts = 0") == 1);
  const Process worker{outbox.worker(print_all + "[retention]\nprocessed = '90m'")};
  CHECK(eventually([&] { return outbox.open().retention() == Retention{90min, 2h}; }));
}

TEST_CASE("a fault in start or formerly is named with its line") {
  const auto check = [](const std::string& lines, int line, const std::string& part) {
    check_config_refused(print_all + lines, {"w.toml:" + std::to_string(line) + ": ", part});
  };
  const std::string other = "\n[[subscriber]]\nname = 'b'\ntype = 'stdout'\ntags = 't'\n";
  check("start = 'begining'", 5, R"(did you mean "beginning"?)");
  check("start = true", 5, "a string");
  check("[relay]\nstart = 'beginning'", 6, R"(only start = "now")");
  check("formerly = ''", 5, "empty");
  check("formerly = 'Old.name'", 5, "slice");
  check("formerly = 'print'", 5, "its own name");
  check("formerly = 'b'" + other, 5, "still in the file");
  check(other + "formerly = 'print'", 10, "still in the file");
  check("formerly = 'old'" + other + "formerly = 'old'", 10, R"(and so was "print")");
}

TEST_CASE("the temporary file of a long event file has no name and no rights for others") {
  const CliOutbox outbox{StoreKind::sqlite};
  const TempDir temporary;
  // The input ends only when the file has been looked at.
  Words command = outbox.command({"append", "--file", "-"});
  command.insert(command.begin(), {"bash", "-c", R"sh(
    umask 0; mkfifo input; "$@" <input >&2 & exec 3>input; cat >&3
    find /proc/$!/fd -lname "$TMPDIR/*" -exec stat -L -c '%a %h' {} +
    exec 3>&-; wait)sh",
                                   "bash"});
  CHECK(
      run(command, {.env = {{"TMPDIR", temporary.path()}}, .input = numbered_events(20'000)}).out ==
      "600 0\n");
}

}  // namespace
}  // namespace onceward::test
