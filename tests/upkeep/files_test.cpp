#include <filesystem>
#include <onceward/doctor.hpp>
#include <onceward/to_json.hpp>

#include "tests/cli/cli_outbox.hpp"
#include "tests/upkeep/live_worker.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;

/// Runs `command` after `set_up`, with mounts of its own as a container has.
Finished in_container(const std::string& set_up, const Words& command) {
  Words whole{"unshare", "--map-root-user", "--mount", "sh", "-ec", set_up + "; exec \"$@\"", "sh"};
  whole.insert(whole.end(), command.begin(), command.end());
  return run(whole);
}

TEST_CASE("a SQLite file that a container is given without its folder is refused") {
  const CliOutbox outbox{StoreKind::sqlite};
  outbox.append({"a"});
  const TempDir inside;
  const std::string file = inside.write("test.db", "");
  const auto command = [&](Words arguments) {
    arguments = outbox.command(arguments);
    std::ranges::replace(arguments, outbox.address(), file);
    return arguments;
  };
  const Words work = command({"work", "--once", "--config", outbox.config(print_all)});
  const std::string file_alone = "mount --bind " + outbox.address() + " " + file;
  check_failure(in_container(file_alone, work), 1,
                {"without its folder", "Mount the whole folder"});
  const Finished doctor = in_container(file_alone, command({"doctor", "--json"}));
  CHECK(doctor.status == 1);
  CHECK_THAT(doctor.out, contains(R"("kind":"damaged")"));
  CHECK_FALSE(std::filesystem::exists(file + "-wal"));

  const std::string folder =
      "mount --bind " + outbox.files().path().string() + " " + inside.path().string();
  CHECK(lines_of(in_container(folder, work).out).size() == 1);
}

TEST_CASE("a SQLite file with a hard link is refused, and one with a symbolic link is not") {
  const Outbox box{StoreKind::sqlite};
  const TempDir elsewhere;
  std::filesystem::create_symlink(box.db.address(), elsewhere.file("soft.db"));
  CHECK_NOTHROW(open_store(StoreKind::sqlite, elsewhere.file("soft.db")));
  std::filesystem::create_hard_link(box.db.address(), elsewhere.file("hard.db"));
  CHECK_THROWS_WITH(open_store(StoreKind::sqlite, elsewhere.file("hard.db")),
                    contains("hard link"));
}

TEST_CASE("a SQLite file that may only be read is named by doctor, and refused by a worker") {
  const CliOutbox outbox{StoreKind::sqlite};
  outbox.append({"a"});
  std::filesystem::permissions(outbox.address(), std::filesystem::perms::owner_read);
  // Root may write any file.
  const auto as_plain_user = [&](const Words& arguments) {
    Words command{"unshare", "--map-user=1000"};
    std::ranges::copy(outbox.command(arguments), std::back_inserter(command));
    return run(command);
  };
  CHECK_THAT(as_plain_user({"doctor"}).out, contains("at risk: This user may not write"));
  check_failure(as_plain_user({"work", "--config", outbox.config(print_all)}), 1,
                {"may not write", "its mode"});
}

TEST_CASE("a worker whose WAL is deleted says so, and commits nothing to it") {
  Scene scene{StoreKind::sqlite};
  const LiveWorker worker{scene, "crm"};
  std::filesystem::remove(scene.db.address() + "-wal");
  CHECK(eventually([&] { return scene.log.has("warning", "its -wal file was moved"); }));
  CHECK_THROWS_AS(scene.append(1), Unavailable);
}

TEST_CASE("doctor names a connection that holds SQLite's write lock, and blames no worker") {
  Scene scene{StoreKind::sqlite};
  scene.operations.subscribe("crm", {"Ping"});
  const EventId id = scene.append(1);
  const Store store = scene.db.open({.wait = 50ms});
  const testing::ManualClock later{store, scene.clock.now() + 5min};
  scene.db.sql("BEGIN IMMEDIATE");
  CHECK_THAT(to_json(doctor(store)), contains(R"("write_locked","at_risk":true)") &&
                                         contains("End its transaction") && !contains("no_worker"));
  CHECK_THAT(Operations{store}.why(id).at(0).text, contains("has held the write lock"));
  scene.db.sql("ROLLBACK");
  CHECK_THAT(to_json(doctor(store)), contains("no_worker") && !contains("write_locked"));
}

TEST_CASE("status, doctor and replay sort a large SQLite table with no temporary folder") {
  const CliOutbox outbox{StoreKind::sqlite};
  outbox.succeed({"migrate"});
  outbox.succeed({"subscribe", "crm", "*"});
  outbox.sql(R"(
    WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 20000)
    INSERT INTO outbox_events (event_tag, payload, available_at) SELECT printf('%.200c', 't'), i, 8e12 FROM n)");
  // Only the database's own folder can be written.
  const std::string own = outbox.files().path();
  const std::string read_only =
      "unset TMPDIR SQLITE_TMPDIR; mount --bind " + own + " " + own +
      "; for dir in /var/tmp /usr/tmp /tmp; do [ ! -d $dir ] || { mount --rbind $dir $dir; "
      "mount -o remount,bind,ro $dir; }; done; cd /tmp; [ ! -w /tmp ]";
  for (const Words& arguments : {Words{"status"}, {"doctor"}, {"replay", "--subscriber", "crm"}}) {
    const Finished finished = in_container(read_only, outbox.command(arguments));
    CAPTURE(arguments, finished.err);
    CHECK(finished.status == 0);
  }
}

}  // namespace
}  // namespace onceward::test
