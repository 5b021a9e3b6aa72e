#include <onceward/event.hpp>
#include <onceward/idempotency.hpp>
#include <onceward/json.hpp>
#include <onceward/typed.hpp>

#include "tests/support/catch.hpp"
#include "tests/support/files.hpp"

namespace onceward::test {
namespace {

std::string nested(std::size_t depth) { return std::string(depth, '[') + std::string(depth, ']'); }

std::optional<std::size_t> fault_in(std::string_view text) {
  try {
    json::check(text);
    return std::nullopt;
  } catch (const json::Malformed& error) {
    return error.offset_bytes();
  }
}

TEST_CASE("the elements of an array are given as they are written") {
  CHECK(json::elements(R"( [1.0, {"a": [2]} ,"]"] )") ==
        std::vector<std::string_view>{"1.0", R"({"a": [2]})", R"("]")"});
  CHECK(json::elements("[]").empty());
  for (const char* text : {"{}", "[1,]", "[1] 2", ""}) {
    CHECK_THROWS_AS(json::elements(text), json::Malformed);
  }
}

TEST_CASE("every file that JSONTestSuite calls valid is accepted, minified or not") {
  const auto folder = shared_data("json-test-suite");
  if (!folder) ONCEWARD_SKIP("../shared/data/json-test-suite is absent");
  const auto files = json_files(*folder);
  REQUIRE_FALSE(files.empty());
  for (const auto& file : files) {
    CAPTURE(file);
    CHECK_NOTHROW(json::check(read_file(file)));
    CHECK_NOTHROW(json::check(json::minify(read_file(file))));
    CHECK(detail::json_value(read_file(file)).dump() ==
          nlohmann::json::parse(read_file(file)).dump());
  }
}

TEST_CASE("a payload is decoded to the values and types that nlohmann's parser gives") {
  for (const char* text : {"0", "-0", "-7", "1.10", "1e2", "18446744073709551615",
                           "18446744073709551616", "true", "null", "[]", "{}", R"([["a",1]])",
                           R"( {"a":1, "a":[{}], "\u00e9\n":"\ud83d\ude00\u0000"} )"}) {
    CAPTURE(text);
    CHECK(detail::json_value(text).dump() == nlohmann::json::parse(text).dump());
    CHECK(detail::json_value(text).type() == nlohmann::json::parse(text).type());
  }
  for (const char* text : {"", "1 2", "1e999", R"("\ud800")"})
    CHECK_THROWS(detail::json_value(text));
}

TEST_CASE("text that is not JSON is refused") {
  for (const char* text :
       {"",      " ",     "{",       "[1,]",      "[1 2]",       "[1}",    "{\"a\":1,}", "{\"a\"}",
        "{a:1}", "{1:1}", "1 2",     "'a'",       "tru",         "True",   "nulll",      "NaN",
        "01",    "-",     "+1",      "1.",        ".5",          "1e",     "1e+",        "0x1",
        "\"a",   "\"\\",  "\"\\x\"", "\"\\u12\"", "\"\\u12g4\"", "\"\t\"", "/**/1",      "\f1"}) {
    CAPTURE(text);
    CHECK(fault_in(text).has_value());
  }
  CHECK(fault_in(std::string_view{"1\0", 2}).has_value());
}

TEST_CASE("JSON that is not UTF-8 is refused") {
  const std::string_view bytes = GENERATE("\xff", "\x80", "\xc3", "\xc0\xaf", "\xe0\x80\xaf",
                                          "\xed\xa0\x80", "\xf4\x90\x80\x80");
  CHECK(fault_in('"' + std::string{bytes} + '"') == 1U);
}

TEST_CASE("a fault in JSON is given by its offset") {
  CHECK(fault_in(R"({"a": ?})") == 6U);
  CHECK(fault_in("[1] x") == 4U);
  CHECK(fault_in("[1,") == 3U);
}

TEST_CASE("JSON nests 512 deep and no deeper") {
  CHECK_NOTHROW(json::check(nested(limits::json_nesting)));
  CHECK(json::canonical(nested(limits::json_nesting)) == nested(limits::json_nesting));
  CHECK_THROWS_WITH(json::check(nested(limits::json_nesting + 1)), contains("512"));
  CHECK_THROWS_AS(json::check(nested(100'000)), json::Malformed);
  CHECK_THROWS_AS(json::canonical(nested(100'000)), json::Malformed);
}

TEST_CASE("the members of an object keep their order and their text") {
  const auto members = json::members(R"( {"b" : [1.10, {"x": "}"}] , "\u0061":1e2,"b":null} )");
  REQUIRE(members.size() == 3);
  CHECK(members[0].value == R"([1.10, {"x": "}"}])");
  CHECK(members[1].name == "a");
  CHECK(members[1].value == "1e2");
  CHECK(members[2].name == "b");
  CHECK(json::members("{}").empty());
  CHECK_NOTHROW(json::members("{\"a\":" + nested(limits::json_nesting) + "}"));
  CHECK_THROWS_AS(json::members("[]"), json::Malformed);
  CHECK_THROWS_AS(json::members("{} {}"), json::Malformed);
}

TEST_CASE("unquote reads escapes, and undoes quote") {
  CHECK(json::unquote(R"("\"\\\/\b\f\n\r\t\u00e9\uD83D\ude00")") == "\"\\/\b\f\n\r\té😀");
  CHECK_THROWS_AS(json::unquote("1"), json::Malformed);
  CHECK_THROWS_AS(json::unquote(R"("a" "b")"), json::Malformed);

  std::string text = "é€😀\u0085";
  for (int code = 0; code < 128; ++code) text += static_cast<char>(code);
  CHECK(json::unquote(json::quote(text)) == text);
  CHECK(json::quote("a\xff\n") == "\"a\uFFFD\\n\"");
}

TEST_CASE("minify drops only the whitespace outside strings") {
  CHECK(json::minify(" {\"a b\" :\t[ 1.10 ,\r\n\"\\\" \\\\\" , \" \" ] }\n") ==
        R"({"a b":[1.10,"\" \\"," "]})");
}

TEST_CASE("canonical JSON matches the vectors of RFC 8785") {
  const auto folder = shared_data("rfc8785");
  if (!folder) ONCEWARD_SKIP("../shared/data/rfc8785 is absent");
  const auto files = json_files(*folder / "input");
  REQUIRE_FALSE(files.empty());
  for (const auto& file : files) {
    CAPTURE(file);
    CHECK(json::canonical(read_file(file)) == read_file(*folder / "output" / file.filename()));
  }
}

TEST_CASE(
    "canonical numbers are written as ECMAScript writes them, but integers keep their digits") {
  CHECK(json::canonical("[1.10, 1e2, -0.0, -0, -12.5e-1, 1e20, 1e21, 1e-6, 1.5e-7, 5e-324]") ==
        "[1.1,100,0,0,-1.25,100000000000000000000,1e+21,0.000001,1.5e-7,5e-324]");
  CHECK(json::canonical("[9007199254740993, -123456789012345678901234567890]") ==
        "[9007199254740993,-123456789012345678901234567890]");
}

TEST_CASE("canonical JSON sorts names by their UTF-16 code units") {
  CHECK(json::canonical(R"({"\ufb33":1, "😀":2, "b":{"z":3,"Z":4}, "":5})") ==
        "{\"\":5,\"b\":{\"Z\":4,\"z\":3},\"😀\":2,\"\uFB33\":1}");
}

TEST_CASE("canonical JSON sorts the objects inside and beside one that it sorts") {
  CHECK(
      json::canonical(
          R"([{"c":{"y":[{"q":1,"p":2}],"x":{}},"a":{"k":{"n":1,"m":2}},"b":[]},{"e":1,"d":2}])") ==
      R"([{"a":{"k":{"m":2,"n":1}},"b":[],"c":{"x":{},"y":[{"p":2,"q":1}]}},{"d":2,"e":1}])");
}

TEST_CASE("canonical JSON refuses a repeated name and a number that no double holds") {
  CHECK_THROWS_AS(json::canonical(R"({"a":1,"\u0061":2})"), json::Malformed);
  CHECK_THROWS_AS(json::canonical("1e400"), json::Malformed);
}

TEST_CASE("a content hash ignores how the JSON is written") {
  CHECK(content_hash("crm", R"({"a":1.0,"b":"é"})", "t") ==
        content_hash("crm", R"( { "b" : "\u00e9", "a" : 1 } )", "t"));
  CHECK_THROWS_AS(content_hash("crm", "{", "t"), json::Malformed);
}

TEST_CASE("a content hash tells sources, bodies and times apart") {
  const std::string hash = content_hash("crm", "9007199254740993", "17");
  CHECK(hash != content_hash("erp", "9007199254740993", "17"));
  CHECK(hash != content_hash("crm", "9007199254740992", "17"));
  CHECK(hash != content_hash("crm", "9007199254740993", "18"));
  CHECK(hash != content_hash("crm1", "9007199254740993", "7"));
  CHECK(hash != content_hash("crm", "79007199254740993", "1"));
}

// Hashes are stored as receipts, so a release that changed them would apply messages again.
TEST_CASE("a content hash is the same in every release") {
  CHECK(content_hash("crm", R"({"b":2, "a":1})", "17") ==
        "4a69b8938529be7dbcd22bc38d1e4fa177a96c4bf67fa9f9747be5babfccb8c1");
}

}  // namespace
}  // namespace onceward::test
