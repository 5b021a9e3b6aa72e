#include "tests/manual/page.hpp"
#include "tests/support/catch.hpp"

namespace onceward::test {
namespace {

// The test may have no systemd, so it runs the unit's command under the unit's umask by itself.
TEST_CASE("the sample unit keeps every printed event in a file that others cannot read") {
  const Shell shell;
  const std::string here = shell.path().string() + "/";
  const auto moved = [&](const char* name) {
    return with(read_file(source_root / "deploy" / name), "/var/lib/onceward/", here);
  };
  shell.write("onceward.toml", moved("onceward.toml"));
  shell.write("unit", with(moved("onceward.service"), "--config /etc/onceward/",
                           "--once --config " + here));
  CHECK(shell.succeed(R"sh(
    setting() { sed -n "s/^$1=//p" unit; }
    umask "$(setting UMask)"
    for start in 1 2; do
      seq 6000 | sed 's/.*/{"tag":"t","payload":&}/' | onceward append --config onceward.toml --file - >&2
      eval "$(setting ExecStart)"
    done
    wc -l <events.jsonl
    stat -c %a events.jsonl
    setting StateDirectoryMode)sh") == "12000\n600\n0700\n");
}

TEST_CASE("the sample unit ends with a status that is restarted if it cannot open its file") {
  const Shell shell;
  shell.write("unit", with(read_file(source_root / "deploy/onceward.service"), "/var/lib/onceward/",
                           shell.path().string() + "/absent/"));
  CHECK(shell.succeed(R"sh(
    setting() { sed -n "s/^$1=//p" unit; }
    eval "$(setting ExecStart)" || echo $?
    setting RestartPreventExitStatus)sh") == "1\n2\n");
}

}  // namespace
}  // namespace onceward::test
