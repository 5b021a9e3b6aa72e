#include "tests/manual/page.hpp"
#include "tests/support/catch.hpp"

namespace onceward::test {
namespace {

TEST_CASE("the Debian packages hold a working program, its unit and the library") {
  Shell shell;
  shell.env["BUILD"] = ONCEWARD_BUILD;
  shell.succeed(R"(
    cpack --config "$BUILD/CPackConfig.cmake" -B "$PWD" -D CPACK_DEBIAN_COMPRESSION_TYPE=zstd
    for package in *.deb; do dpkg-deb --extract "$package" root; done)");

  CHECK_THAT(shell.succeed("dpkg-deb --field onceward_*.deb Depends"),
             contains("libcaf-core") && contains("libcurl4") && contains("libssl3") &&
                 contains("ca-certificates") && !contains("-dev"));
  CHECK_THAT(shell.succeed("dpkg-deb --field libonceward-dev_*.deb Depends"),
             contains("libcaf-dev"));
  CHECK(shell.succeed("root/usr/bin/onceward --version") == "onceward " ONCEWARD_VERSION "\n");
  CHECK(read_file(shell.file("root/usr/lib/systemd/system/onceward.service")) ==
        read_file(source_root / "deploy/onceward.service"));
  CHECK(std::filesystem::exists(shell.file("root/usr/include/onceward/sqlite.hpp")));
  CHECK_THAT(shell.succeed(R"(
    export ONCEWARD_DB=app.db
    root/usr/bin/onceward append hello
    root/usr/bin/onceward work --once --config root/usr/share/onceward/onceward.toml)"),
             contains(R"("tag":"hello")"));
}

}  // namespace
}  // namespace onceward::test
