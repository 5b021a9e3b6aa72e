// A worker that is short of threads or memory, or whose log nobody reads.

#include <sys/stat.h>

#include <csignal>
#include <set>

#include "tests/admin/admin_worker.hpp"

namespace onceward::test {
namespace {

TEST_CASE("under a limit on threads a worker delivers with what it has, or says why it cannot") {
  ON_EACH_STORE(kind);
  std::set<bool> outcomes;
  for (const int limit : {2, 5, 8, 11, 14, 17, 20, 30}) {
    CAPTURE(limit);
    const CliOutbox outbox{kind};
    outbox.append_file(numbered_events(100));
    const TempDir state;
    Process worker{outbox.worker(admin_on_loopback + print_all + "concurrency = 50\n"),
                   {.env = {{"LD_PRELOAD", ONCEWARD_THREAD_LIMIT},
                            {"THREAD_LIMIT", std::to_string(limit)},
                            {"STATE_DIRECTORY", state.path()},
                            {"ASAN_OPTIONS", "verify_asan_link_order=0"}}}};
    const auto delivered = [&] { return outbox.rows("processed_at IS NULL") == 0; };
    REQUIRE(eventually([&] { return !worker.running() || delivered(); }));
    worker.signal(SIGTERM);
    const Finished finished = worker.wait();
    INFO(finished.err);
    CHECK(finished.status == (delivered() ? 0 : 1));
    if (!delivered()) CHECK_THAT(finished.err, contains("thread") && contains("limit"));
    outcomes.insert(delivered());
  }
  CHECK(outcomes.size() == 2);
}

TEST_CASE("a worker delivers one event of 16 MiB to 32 subscribers within 500 MiB") {
  const CliOutbox outbox{StoreKind::postgres};
  outbox.append({"large", "-"}, '"' + std::string(std::size_t{16} << 20U, 'x') + '"');
  std::string subscribers;
  for (const std::string& number : numbers(32)) {
    subscribers +=
        "[[subscriber]]\nname = 's" + number + "'\ntype = 'sql'\ntags = ['*']\nsql = 'SELECT 1'\n";
  }
  Words command = outbox.worker(subscribers);
  // AddressSanitizer maps terabytes, so under it only the deliveries are checked.
#ifndef __SANITIZE_ADDRESS__
  command.insert(command.begin(), {"prlimit", "--as=" + std::to_string(500 << 20)});
#endif
  const Process worker{command};

  CHECK(eventually([&] { return outbox.rows("processed_at IS NOT NULL AND attempts = 1") == 32; }));
}

TEST_CASE("a worker whose stderr nobody reads goes on delivering, and stops when it is told to") {
  const CliOutbox outbox{StoreKind::sqlite};
  outbox.append_file(numbered_events(1000));
  const std::string pipe = outbox.files().path() / "log";
  REQUIRE(mkfifo(pipe.c_str(), S_IRUSR | S_IWUSR) == 0);
  Words command = outbox.worker(failing_at_once + print_all);
  command.insert(command.begin(), {"sh", "-c", R"(exec "$@" 2<>"$0")", pipe});
  Process worker{command};

  CHECK(eventually([&] { return outbox.rows("failed_at IS NOT NULL") == 1000; }));
  CHECK(eventually([&] { return outbox.rows("processed_at IS NOT NULL") == 1000; }));
  worker.signal(SIGTERM);
  CHECK(worker.wait().status == 0);
}

}  // namespace
}  // namespace onceward::test
