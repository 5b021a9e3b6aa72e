#include "runtime/base/bytes.hpp"
#include "tests/fuzz/targets.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/files.hpp"

namespace onceward::test {
namespace {

/// A corpus has one input a line, in hex.
void replay(const std::string& name, void (*target)(std::string_view)) {
  const auto inputs = lines_of(read_file(ONCEWARD_CORPUS "/" + name + ".hex"));
  REQUIRE(!inputs.empty());
  for (const std::string& hex : inputs) {
    INFO(hex);
    CHECK_NOTHROW(target(detail::from_hex(hex)));
  }
}

TEST_CASE("the fuzzer's corpus of JSON breaks no property") { replay("json", fuzz::json); }
TEST_CASE("the fuzzer's corpus of files breaks no property") { replay("files", fuzz::files); }
TEST_CASE("the fuzzer's corpus of a client's messages breaks no property") {
  replay("messages", fuzz::messages);
}
TEST_CASE("the fuzzer's corpus of requests breaks no property") {
  replay("requests", fuzz::requests);
}
TEST_CASE("the fuzzer's corpus of words breaks no property") { replay("words", fuzz::words); }

}  // namespace
}  // namespace onceward::test
