// Projects of a user's own, built outside the checkout.

#include <algorithm>
#include <fstream>

#include "tests/manual/page.hpp"
#include "tests/support/catch.hpp"

namespace onceward::test {
namespace {

namespace fs = std::filesystem;

/// A directory in which CMake uses this build's compiler and libraries.
class Outside : public Shell {
 public:
  Outside() {
    env["CXX"] = ONCEWARD_COMPILER;
    env["CXXFLAGS"] = ONCEWARD_COMPILE_FLAGS;
    env["LDFLAGS"] = ONCEWARD_LINK_FLAGS;
    env["CMAKE_GENERATOR"] = "Ninja";
    env["CMAKE_PREFIX_PATH"] = file("moved") + ":" ONCEWARD_PREFIXES;
    env["BUILD"] = ONCEWARD_BUILD;
    // With paths taken from here, the next run's directory can use what this one compiled.
    env["CMAKE_CXX_COMPILER_LAUNCHER"] = ONCEWARD_LAUNCHER;
    env["CCACHE_BASEDIR"] = path();
  }

  /// An installed copy must not depend on where it was put.
  void install() const {
    succeed(
        R"(cmake --install "$BUILD" --component library --prefix installed; mv installed moved)");
  }

  void write_project(const std::string& lines) const {
    write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.25)\nproject(App CXX)\n" + lines);
  }
};

/// The tutorial's application, with the README's example beside it.
void copy_examples(const Outside& outside) {
  fs::copy(source_root / "examples/shop", outside.path());
  fs::copy(source_root / "examples/quickstart.cpp", outside.path());
  std::ofstream{outside.file("CMakeLists.txt"), std::ios::app}
      << "add_executable(quickstart quickstart.cpp)\n"
         "target_link_libraries(quickstart PRIVATE Onceward::sqlite)\n";
}

void check_quickstart(const Outside& outside) {
  const Lines printed = lines_of(outside.succeed("build/quickstart"));
  REQUIRE(printed.size() == 2);
  CHECK_THAT(printed[0], contains("to acme, key "));
  CHECK(printed[1] == "acme's quota counts 1");

  // The command, as a linker may drop a library that nothing calls.
  const std::string link = outside.succeed("ninja -C build -t commands quickstart | tail -n 1");
  CHECK_THAT(link, contains("sqlite3") && !contains("pq") && !contains("curl"));
  CHECK_THAT(outside.succeed("ldd build/quickstart"),
             contains("libsqlite3") && !contains("libpq") && !contains("libcurl"));
}

TEST_CASE("the tutorial and the README's example work from an installed copy") {
  const Outside outside;
  outside.install();
  copy_examples(outside);
  Page tutorial{"docs/tutorial.md"};
  outside.succeed(tutorial.take("sh"));
  CHECK(outside.succeed(tutorial.take("sh")) ==
        "charging 4200 cents\nrevenue: 4200 cents\nrevenue: 4200 cents\n");
  CHECK(lines_of(outside.succeed(tutorial.take("sh"))).size() == 4);
  CHECK_THAT(outside.succeed(tutorial.take("sh")), contains("payments.charge"));
  tutorial.check_none_left();
  check_quickstart(outside);
}

TEST_CASE("FetchContent builds only the store that is linked, and no test or program") {
  const Outside outside;
  copy_examples(outside);
  outside.succeed(R"(
    git init --quiet --initial-branch=main origin
    git -C origin --work-tree="$SOURCE" add --all
    git -C origin -c user.name=Test -c user.email=test@example.com commit --quiet --message=All
    cmake -B build -DONCEWARD_URL="file://$PWD/origin"
    cmake --build build --parallel 2
    build/shop_test)");
  check_quickstart(outside);
  CHECK(lines_of(outside.succeed(
            "find build/_deps/onceward-build -type f "
            "\\( -name '*.a' -o -executable \\) -printf '%f\\n' | LC_ALL=C sort")) ==
        Lines{"libonceward_actors.a", "libonceward_runtime.a", "libonceward_sqlite_dialect.a",
              "libonceward_sqlite_store.a", "libonceward_testing.a"});
}

TEST_CASE("a project of its own sends a signed webhook to its own inbox route") {
  const Outside outside;
  outside.install();
  outside.write_project(R"(
    find_package(Onceward REQUIRED COMPONENTS any webhook inbox)
    add_executable(app "$ENV{SOURCE}/examples/webhook.cpp")
    target_link_libraries(app Onceward::any Onceward::webhook Onceward::inbox))");
  CHECK_THAT(outside.succeed(R"(
    { cmake -B build && cmake --build build; } >&2
    WEBHOOK_SECRET=whsec_$(openssl rand -base64 32) build/app shop.db)"),
             contains("received shop.order.placed ") && contains(R"("data":{"id":7})"));
}

TEST_CASE("a project of its own publishes to Kafka and NATS, and consumes from them") {
  const Outside outside;
  outside.install();
  outside.write_project(R"(
    find_package(Onceward REQUIRED COMPONENTS sqlite kafka nats)
    add_executable(app "$ENV{SOURCE}/examples/brokers.cpp")
    target_link_libraries(app Onceward::sqlite Onceward::kafka Onceward::nats))");
  CHECK(outside.succeed(R"(
    { cmake -B build && cmake --build build; } >&2
    source "$SOURCE/tests/brokers/start.sh"
    build/app "$KAFKA" "nats://$NATS" | sort)") ==
        "received depot.order.placed {\"id\":7}\nreceived shop.order.placed {\"id\":7}\n");
}

TEST_CASE("without the brokers' client libraries, all else builds and links") {
  Outside outside;
  outside.install();
  outside.succeed(R"(
    mkdir known
    for folder in $(pkg-config --variable pc_path pkg-config | tr : ' '); do
      if [[ -d $folder ]]; then find "$folder/" -name '*.pc' -exec ln -sf {} known \; ; fi
    done
    rm known/libnats.pc known/rdkafka.pc)");
  outside.env["PKG_CONFIG_LIBDIR"] = outside.file("known");

  outside.write_project(R"(
    find_package(Onceward REQUIRED)
    add_executable(app "$ENV{SOURCE}/examples/admin.cpp")
    target_include_directories(app PRIVATE "$ENV{SOURCE}")
    target_link_libraries(app Onceward::sqlite Onceward::admin))");
  CHECK_THAT(
      outside.succeed("{ cmake -B build && cmake --build build && build/app; } >&2; ldd build/app"),
      contains("libsqlite3") && !contains("libnats") && !contains("librdkafka"));

  outside.write_project("find_package(Onceward REQUIRED COMPONENTS kafka)");
  CHECK_THAT(outside.run("cmake --fresh -B build").err, contains("librdkafka-dev"));

  CHECK_THAT(
      outside.succeed(
          R"(cmake -S "$SOURCE" -B whole >&2; ninja -C whole -t commands onceward onceward-bench)"),
      contains("libonceward_admin") && !contains("-lnats") && !contains("libnats") &&
          !contains("rdkafka"));
}

TEST_CASE("a project that only appends neither finds nor links CAF") {
  const Outside outside;
  outside.install();
  outside.write_project(R"(
    find_package(Onceward REQUIRED COMPONENTS any_store)
    add_executable(app "$ENV{SOURCE}/examples/append_only.cpp")
    target_link_libraries(app Onceward::any_store))");
  CHECK(outside.succeed(R"(
    { cmake -B build -DCMAKE_DISABLE_FIND_PACKAGE_CAF=ON && cmake --build build; } >&2
    build/app shop.db)") == "1 pending\n");
  CHECK_THAT(outside.succeed("ninja -C build -t commands app | tail -n 1; ldd build/app"),
             contains("libonceward_sqlite_store") && contains("libsqlite3.so") &&
                 !contains("libcaf") && !contains("onceward_actors"));
}

TEST_CASE("the installed headers are enough for the whole API, and include none of CAF's") {
  const Outside outside;
  outside.install();
  outside.write_project(R"(
    find_package(Onceward 0.1 REQUIRED)
    add_executable(api "$ENV{SOURCE}/tests/compatibility/0.1/api.cpp" all.cpp)
    target_link_libraries(api Onceward::sqlite Onceward::postgres Onceward::d1 Onceward::testing))");
  const std::string included = outside.succeed(R"(
    find moved -name '*.hpp' -printf '#include "%p"\n' >all.cpp
    { cmake -B build && cmake --build build; } >&2
    ninja -C build -t deps)");
  const bool has_ours = included.find("moved/include/onceward/relay.hpp") != std::string::npos;
  CHECK(has_ours);
  CHECK(included.find("/caf/") == std::string::npos);
  CHECK(included.find("/spdlog/") == std::string::npos);
}

TEST_CASE("a program that turns on nlohmann's diagnostics decodes its events") {
  const Outside outside;
  outside.install();
  outside.write_project(R"(
    find_package(Onceward REQUIRED COMPONENTS sqlite)
    add_executable(app app.cpp)
    target_compile_definitions(app PRIVATE JSON_DIAGNOSTICS=1)
    target_link_libraries(app Onceward::sqlite))");
  outside.write("app.cpp", R"(
    #include <iostream>
    #include <onceward/typed.hpp>
    struct Sums { static constexpr std::string_view tag = "s"; std::vector<int> all; };
    NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Sums, all)

    int main() {
      const onceward::NewEvent event = onceward::encode(Sums{{1, 2, 3}});
      std::cout << onceward::decode<Sums>({.payload = event.payload}).all.at(2);
    })");
  CHECK(outside.succeed("{ cmake -B build && cmake --build build; } >&2; build/app") == "3");
}

TEST_CASE("find_package names a component that it does not have") {
  const Outside outside;
  outside.install();
  outside.write_project("find_package(Onceward REQUIRED COMPONENTS mysql)");
  const Finished finished = outside.run("cmake -B build");
  CHECK(finished.status != 0);
  CHECK_THAT(finished.err, contains(R"(no component "mysql")"));
}

/// Configures the project with a CAF of that version, which is only a header, and gives the errors
/// on one line.
std::string refusal_of_caf(const Outside& outside, const std::string& header, int version) {
  return outside.succeed("header=" + header + " version=" + std::to_string(version) + R"(
    mkdir -p caf/detail
    echo "#define CAF_VERSION $version" >"$header"
    if cmake --fresh -B build -DCAF_INCLUDE_DIR="$PWD" -DCAF_CORE_LIBRARY="$PWD/libcaf_core.so" \
      2>errors >&2
    then exit 1; fi
    tr -s ' \n' ' ' <errors)");
}

TEST_CASE("CMake refuses a version of CAF that Onceward does not support") {
  const Outside outside;
  outside.write_project(R"(
    set(ONCEWARD_RELAY ON)
    add_subdirectory("$ENV{SOURCE}" onceward))");
  CHECK_THAT(refusal_of_caf(outside, "caf/config.hpp", 1605),
             contains("CAF 0.16 was found, but this Onceward needs CAF 0.17 or 1.1."));
  CHECK_THAT(refusal_of_caf(outside, "caf/detail/build_config.hpp", 20000),
             contains("CAF 2.0 was found"));
}

TEST_CASE("an installed copy refuses another CAF than the one that it was compiled with") {
  const Outside outside;
  outside.install();
  outside.write_project("find_package(Onceward REQUIRED COMPONENTS sqlite any)");
  const bool has_old = outside.run("grep -r 'CAF_SERIES 0.17)' --include=*With.cmake").status == 0;
  CHECK_THAT(refusal_of_caf(outside, "caf/config.hpp", has_old ? 10100 : 1706),
             contains(has_old ? "CAF 1.1 was found, but this Onceward needs CAF 0.17."
                              : "CAF 0.17 was found, but this Onceward needs CAF 1.1."));
}

/// Compiles `source` after the SQLite store's header, and gives the compiler's errors.
Lines errors_of(const std::string& source) {
  const Outside outside;
  outside.install();
  outside.write_project(R"(
    find_package(Onceward REQUIRED COMPONENTS sqlite)
    add_library(mistakes OBJECT mistakes.cpp)
    target_link_libraries(mistakes Onceward::sqlite))");
  outside.write("mistakes.cpp", "#include <onceward/sqlite.hpp>\n" + source);
  Lines errors = lines_of(outside.run("cmake -B build && cmake --build build").out);
  std::erase_if(errors, [](const auto& line) { return line.find("error: ") == std::string::npos; });
  return errors;
}

/// Checks for one error for each piece of advice, and no other.
void check_advice(Lines errors, const Lines& advice) {
  for (const std::string& piece : advice) {
    const auto found = std::ranges::find_if(
        errors, [&](const auto& line) { return line.find(piece) != std::string::npos; });
    INFO(piece);
    CHECK(found != errors.end());
    if (found != errors.end()) errors.erase(found);
  }
  CAPTURE(errors);
  CHECK(errors.empty());
}

TEST_CASE("the compiler says how to mend a mistaken event or handler") {
  const Lines errors = errors_of(R"(
    struct Untagged { int n; };
    NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Untagged, n)
    struct Unconverted { static constexpr std::string_view tag = "u"; };
    using onceward::Event;

    void mistakes(onceward::sqlite::Store& store, onceward::sqlite::Transaction& tx,
                  onceward::sqlite::Relay& relay) {
      tx.append(Untagged{});
      tx.append(Unconverted{});
      relay.on<Unconverted>("a").calls([](const Unconverted&) {});
      relay.on("b", {"*"}).adds([](const Event&) {});
      relay.on("c", {"*"}).calls([](const Event&) { return false; });
      tx.once("d", "key", [](auto&) { return 0; });
      relay.on("e", {"*"}).calls_async([](const Event&) {});
      relay.on("f", {"*"}).calls_async([](const Event&, auto& pending) { pending.done(); });
      relay.on("g", {"*"}).calls_async([](const Event&, auto) { return 0; });
      relay.on("h", {"*"}).calls([](const Event&, onceward::sqlite::Pending) {});
      relay.on("i", {"*"}).calls([](const Event&) {}).on_dead([](const Event&, auto&) {});
      relay.around([](const auto&) {});
      (void)store.join(relay);
    })");
  check_advice(errors, {"static constexpr std::string_view tag", "needs to_json", "needs from_json",
                        "sets and adds take", "throw to fail", "throw to fail", "calls_async takes",
                        "calls_async takes", "start a coroutine inside it", "write calls_async",
                        "on_dead takes", "around takes", "join takes"});
}

TEST_CASE("the compiler says how to mend a member that ONCEWARD_EVENT cannot store") {
  const Lines errors = errors_of(R"(
    struct Opaque { int n; };
    struct Nested { Opaque inner; };
    ONCEWARD_EVENT(Nested, inner)
    enum class Colour { red };
    struct Painted { Colour colour; };
    ONCEWARD_EVENT(Painted, colour)
    struct Viewing { std::string_view text; };
    ONCEWARD_EVENT(Viewing, text)
    struct Timed { std::chrono::sys_time<std::chrono::duration<double>> at; };
    ONCEWARD_EVENT(Timed, at))");
  check_advice(errors, {"a member's type has no conversions", "write NLOHMANN_JSON_SERIALIZE_ENUM",
                        "must own its text", "must count whole ticks"});
}

}  // namespace
}  // namespace onceward::test
