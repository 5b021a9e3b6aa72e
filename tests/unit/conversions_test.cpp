#include <onceward/typed.hpp>

#include "tests/support/catch.hpp"

namespace onceward::test::conversions {
namespace {

using namespace std::chrono;

enum class Level : std::uint8_t { low, high, unlisted };
NLOHMANN_JSON_SERIALIZE_ENUM(Level,
                             {{Level::low, "low"}, {Level::high, "high"}, {Level::high, "urgent"}})

enum class Code : std::uint8_t { ok, gone };
NLOHMANN_JSON_SERIALIZE_ENUM(Code, {{Code::ok, 200}, {Code::gone, 410}})

enum class Answer : std::uint8_t { no, yes };
void to_json(nlohmann::json& json, Answer answer) { json = answer == Answer::yes ? "yes" : "no"; }
void from_json(const nlohmann::json& json, Answer& answer) {
  if (json != "yes" && json != "no" && json != "n") throw std::runtime_error{"not an answer"};
  answer = json == "yes" ? Answer::yes : Answer::no;
}

struct Ping {
  static constexpr std::string_view tag = "ping";
};
ONCEWARD_EVENT(Ping)

struct Line {
  int cents = 0;
  std::optional<Level> level{};
  std::vector<Line> parts{};

  bool operator==(const Line&) const = default;
};
ONCEWARD_EVENT(Line, cents, level, parts)

struct Noted {
  std::optional<std::string> note = "a default";
};

struct Order : Noted {
  static constexpr std::string_view tag = "order";
  int id = 0;
};
ONCEWARD_EVENT(Order, id, note)

struct Legacy {
  int count = 0;
  Line line{};
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Legacy, count, line)

using Deciseconds = duration<std::int64_t, std::deci>;

}  // namespace
}  // namespace onceward::test::conversions

template <>
struct nlohmann::adl_serializer<std::chrono::sys_time<onceward::test::conversions::Deciseconds>> {
  using Time = std::chrono::sys_time<onceward::test::conversions::Deciseconds>;
  static void to_json(json& value, Time time) { value = time.time_since_epoch().count(); }
  static Time from_json(const json& value) { return Time{Time::duration{value.get<int>()}}; }
};

namespace onceward::test::conversions {
namespace {

template <class T>
struct One {
  static constexpr std::string_view tag = "one";
  T member{};
};

using Nanos = sys_time<nanoseconds>;
using Quarters = sys_time<duration<std::int32_t, std::ratio<1, 4>>>;
using Levels = std::map<std::string, std::vector<std::optional<Level>>>;
using Schedule = std::map<Level, std::set<sys_seconds>>;
using Corners = std::array<std::optional<Code>, 2>;
using Plain = std::tuple<std::vector<bool>, std::map<int, std::string>, std::deque<double>,
                         std::list<int>, std::unordered_set<int>,
                         std::unordered_map<std::string, nlohmann::json>, std::array<int, 2>>;
ONCEWARD_EVENT(One<int>, member)
ONCEWARD_EVENT(One<std::optional<int>>, member)
ONCEWARD_EVENT(One<std::optional<float>>, member)
ONCEWARD_EVENT(One<Level>, member)
ONCEWARD_EVENT(One<Code>, member)
ONCEWARD_EVENT(One<Answer>, member)
ONCEWARD_EVENT(One<Line>, member)
ONCEWARD_EVENT(One<Legacy>, member)
ONCEWARD_EVENT(One<Nanos>, member)
ONCEWARD_EVENT(One<Timestamp>, member)
ONCEWARD_EVENT(One<sys_seconds>, member)
ONCEWARD_EVENT(One<sys_days>, member)
ONCEWARD_EVENT(One<Quarters>, member)
ONCEWARD_EVENT(One<sys_time<Deciseconds>>, member)
ONCEWARD_EVENT(One<Levels>, member)
ONCEWARD_EVENT(One<Schedule>, member)
ONCEWARD_EVENT(One<Corners>, member)
ONCEWARD_EVENT(One<Plain>, member)

constexpr sys_seconds morning = sys_days{2026y / 3 / 1} + 9h + 30min;

template <class E>
E from_payload(const std::string& payload) {
  return decode<E>({.tag = std::string{E::tag}, .payload = payload});
}

template <class T>
T member_from(const std::string& value) {
  return from_payload<One<T>>(R"({"member":)" + value + "}").member;
}

template <class T>
void check_round_trip(const T& member, const std::string& value) {
  CAPTURE(value);
  CHECK(encode(One<T>{member}).payload == R"({"member":)" + value + "}");
  // Catch cannot print every time point.
  CHECK((member_from<T>(value) == member));
}

template <class T>
void check_undecodable(const std::string& value, const std::string& cause,
                       const std::string& path = "member") {
  CAPTURE(value);
  CHECK_THROWS_AS(member_from<T>(value), Undecodable);
  CHECK_THROWS_WITH(member_from<T>(value), contains("as one") && contains('"' + path + '"') &&
                                               contains(cause) && !contains("4111"));
}

template <class T>
void check_not_encoded(const T& member, const std::string& cause,
                       const std::string& path = "member") {
  CHECK_THROWS_AS(encode(One<T>{member}), InvalidInput);
  CHECK_THROWS_WITH(encode(One<T>{member}),
                    contains("encode one") && contains('"' + path + '"') && contains(cause));
}

TEST_CASE("an optional member may be absent or null, and an empty one is not written") {
  CHECK(!from_payload<Order>(R"({"id":7})").note);
  CHECK(!from_payload<Order>(R"({"id":7,"note":null})").note);
  CHECK(from_payload<Order>(R"({"id":7,"note":"","unknown":1.5})").note == "");
  CHECK(encode(Order{{std::nullopt}, 7}).payload == R"({"id":7})");
  CHECK(encode(Order{{"gift"}, 7}).payload == R"({"id":7,"note":"gift"})");
}

TEST_CASE("a member that is not optional may be neither absent nor null") {
  CHECK_THROWS_AS(from_payload<Order>("{}"), Undecodable);
  CHECK_THROWS_WITH(from_payload<Order>("{}"), contains(R"("id" is missing)"));
  check_undecodable<int>("null", "wrong type");
  check_undecodable<Line>(R"({"cents":1,"parts":[{"parts":[]}]})", "missing",
                          "member.parts[0].cents");
}

TEST_CASE("a payload must be an object, even for an event that needs no member") {
  CHECK(encode(Ping{}).payload == "{}");
  CHECK(encode(One<std::optional<int>>{}).payload == "{}");
  CHECK_NOTHROW(from_payload<Ping>(R"({"unknown":1})"));
  for (const char* payload : {"null", "[]", "7", R"("text")"}) {
    CHECK_THROWS_AS(from_payload<Ping>(payload), Undecodable);
    CHECK_THROWS_WITH(from_payload<One<std::optional<int>>>(payload),
                      contains("must be an object"));
  }
}

TEST_CASE("numbers are checked in optional and nested members") {
  check_undecodable<int>("4111.99", "fraction");
  check_undecodable<std::optional<int>>("4111.99", "fraction");
  check_undecodable<std::optional<int>>("41110000000", "range");
  check_undecodable<std::optional<int>>(R"("4111")", "wrong type");
  check_undecodable<std::optional<float>>("1e300", "range");
  check_undecodable<Line>(
      R"({"level":"urgent","cents":1,"parts":[{"level":null,"cents":0.5,"parts":[]}]})", "fraction",
      "member.parts[0].cents");
  check_not_encoded(std::optional{std::numeric_limits<float>::infinity()}, "infinite");
}

TEST_CASE("a time point is written in UTC with its own precision, and comes back the same") {
  check_round_trip(morning, R"("2026-03-01T09:30:00Z")");
  check_round_trip(floor<days>(morning), R"("2026-03-01T00:00:00Z")");
  check_round_trip<Timestamp>(morning + 50ms, R"("2026-03-01T09:30:00.050Z")");
  check_round_trip<Nanos>(morning + 1ns, R"("2026-03-01T09:30:00.000000001Z")");
  check_round_trip(Nanos{-1ns}, R"("1969-12-31T23:59:59.999999999Z")");
  check_round_trip(Nanos::min(), R"("1677-09-21T00:12:43.145224192Z")");
  check_round_trip(Nanos::max(), R"("2262-04-11T23:47:16.854775807Z")");
  check_round_trip(Quarters{Quarters::duration{5}}, R"("1970-01-01T00:00:01.25Z")");
  check_round_trip(sys_days{0y / 1 / 1}, R"("0000-01-01T00:00:00Z")");
  check_round_trip<Timestamp>(sys_days{10000y / 1 / 1} - 1ms, R"("9999-12-31T23:59:59.999Z")");
}

TEST_CASE("a time is read with any offset, and rounded down to its member's precision") {
  for (const char* same : {R"("2026-03-01T15:00:00+05:30")", R"("2026-02-28T23:30:00.9-10")",
                           R"("2026-03-01T09:00:00-00:30")", R"("2026-03-01 09:30:00")"}) {
    CAPTURE(same);
    CHECK(member_from<sys_seconds>(same) == morning);
  }
  CHECK(member_from<Timestamp>(R"("2026-03-01T09:30:00.)" + std::string(100'000, '9') + R"(Z")") ==
        morning + 999ms);
  CHECK(member_from<Timestamp>(R"("1969-12-31T23:59:59.9999Z")") == Timestamp{-1ms});
  CHECK(member_from<sys_days>(R"("1969-12-31T23:59:59Z")") == sys_days{days{-1}});
}

TEST_CASE("a time that does not exist, or that its member cannot hold, is refused") {
  for (const char* value :
       {R"("4111-02-29T00:00:00Z")", R"("4111-13-01T00:00:00Z")", R"("4111-01-01T24:00:00Z")",
        R"("4111-01-01T00:60:00Z")", R"("4111-01-01T00:00:60Z")", R"("4111-01-01T00:00:00.Z")",
        R"("4111-01-01T00:00+01.5")", R"("4111-01-01T00:00:00Z and more")", R"("4111")", R"("")"}) {
    check_undecodable<Timestamp>(value, "not a valid time");
  }
  check_undecodable<Timestamp>("4111", "wrong type");
  check_undecodable<Nanos>(R"("2262-04-11T23:47:16.854775808Z")", "range");
  check_undecodable<Nanos>(R"("1677-09-21T00:12:43.145224191Z")", "range");
  check_undecodable<Quarters>(R"("4111-01-01T00:00:00Z")", "range");
  check_undecodable<Timestamp>(R"("9999-12-31T23:59:59-01:00")", "years");
  check_not_encoded(Timestamp::max(), "years");
  check_not_encoded(sys_days::min(), "years");
  check_not_encoded<sys_seconds>(sys_days{0y / 1 / 1} - 1s, "years");
}

TEST_CASE("a value that an enumeration does not list is neither read nor written") {
  check_round_trip(Level::low, R"("low")");
  check_round_trip(Level::high, R"("high")");
  check_round_trip(Code::gone, "410");
  for (const char* value : {R"("4111")", "4111", "0", "null", "[]"}) {
    check_undecodable<Level>(value, "enumeration lacks");
    check_undecodable<Code>(value, "enumeration lacks");
  }
  check_not_encoded(Level::unlisted, "no name");
}

TEST_CASE("an enumeration's second name for a value is read") {
  CHECK(member_from<Level>(R"("urgent")") == Level::high);
  CHECK(member_from<Answer>(R"("n")") == Answer::no);
  CHECK_THROWS_AS(member_from<Answer>(R"("maybe")"), Undecodable);
}

TEST_CASE("optionals, enumerations and times work inside containers and nested structs") {
  check_round_trip(Levels{{"a", {Level::high, std::nullopt}}, {"b", {}}},
                   R"({"a":["high",null],"b":[]})");
  check_round_trip(Schedule{{Level::high, {morning}}}, R"([["high",["2026-03-01T09:30:00Z"]]])");
  check_round_trip(Corners{std::nullopt, Code::ok}, "[null,200]");
  check_round_trip(Line{1, {}, {{2, Level::low}}},
                   R"({"cents":1,"parts":[{"cents":2,"level":"low","parts":[]}]})");
}

TEST_CASE("what does not fit inside a container is named by its path") {
  check_undecodable<Levels>(R"({"a":["low","4111"]})", "enumeration", "member.a[1]");
  check_undecodable<Levels>(R"({"a":4111})", "must be an array", "member.a");
  check_undecodable<Levels>("[]", "must be an object");
  check_undecodable<Schedule>(R"([["4111",[]]])", "enumeration", "member[0][0]");
  check_undecodable<Schedule>(R"([["low",["4111"]]])", "valid time", "member[0][1][0]");
  check_undecodable<Corners>("[200]", "length of 2");
  check_undecodable<Corners>("[200,200,200]", "length of 2");
  check_not_encoded(Line{1, {}, {{}, {2, Level::unlisted}}}, "no name", "member.parts[1].level");
}

TEST_CASE("standard containers are written as nlohmann writes them") {
  const Plain plain{{true, false}, {{1, "a"}}, {0.5}, {3, 2}, {4}, {{"b", nullptr}}, {5, 6}};
  check_round_trip(plain, nlohmann::json(plain).dump());
}

TEST_CASE("a member's own conversions are used, and may use those of ONCEWARD_EVENT") {
  check_round_trip(sys_time<Deciseconds>{Deciseconds{15}}, "15");
  const std::string value = R"({"count":2,"line":{"cents":1,"level":"high","parts":[]}})";
  CHECK(encode(One<Legacy>{member_from<Legacy>(value)}).payload == R"({"member":)" + value + "}");
  check_undecodable<Legacy>(R"({"count":2,"line":{"parts":[]}})", "missing", "member.line.cents");
}

}  // namespace
}  // namespace onceward::test::conversions
