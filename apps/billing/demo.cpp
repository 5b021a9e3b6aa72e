#include "demo.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <stdexcept>
#include <system_error>
#include <thread>
#include <utility>

namespace demo {
namespace {

using namespace std::chrono_literals;

constexpr int kills_wanted = 5;
constexpr int first_round_rules = 300;
constexpr int most_round_rules = 100'000;
constexpr int head_start = 50;  // Events that a worker processes before it is killed.
// The lease is four times the timeout, so a dead worker's events come free after two seconds.
constexpr const char* worker_timeout = "500ms";

/// This program's `work`, as a child process that does not outlive it.
class Worker {
 public:
  explicit Worker(const std::string& db) {
    const std::string program = std::filesystem::read_symlink("/proc/self/exe");
    const std::array<const char*, 7> arguments{program.c_str(), "work",         "--db", db.c_str(),
                                               "--timeout",     worker_timeout, nullptr};
    const pid_t parent = getpid();
    pid_ = fork();
    if (pid_ < 0) throw std::system_error{errno, std::generic_category(), "cannot start a worker"};
    if (pid_ > 0) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() == parent) execv(program.c_str(), const_cast<char* const*>(arguments.data()));
    _exit(EXIT_FAILURE);
  }
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() { end(SIGKILL); }

  void run_until(const std::function<bool()>& done, std::chrono::milliseconds poll_interval) {
    const auto deadline = std::chrono::steady_clock::now() + 2min;
    while (!done()) {
      if (waitpid(pid_, nullptr, WNOHANG) != 0) {
        pid_ = 0;
        throw std::runtime_error{"the worker ended by itself; its message is above"};
      }
      if (std::chrono::steady_clock::now() > deadline) {
        throw std::runtime_error{"events are still waiting after 2m; see `onceward status`"};
      }
      std::this_thread::sleep_for(poll_interval);
    }
  }

  void end(int signal) {
    if (pid_ == 0) return;
    kill(pid_, signal);
    waitpid(std::exchange(pid_, 0), nullptr, 0);
  }

 private:
  pid_t pid_ = 0;
};

std::int64_t unfinished(const onceward::Counts& counts) { return counts.pending + counts.running; }

}  // namespace

TemporaryDatabase::TemporaryDatabase() {
  std::string name = std::filesystem::temp_directory_path() / "onceward-billing-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) {
    throw std::system_error{errno, std::generic_category(), "cannot create " + name};
  }
  directory_ = name;
}

TemporaryDatabase::~TemporaryDatabase() {
  std::error_code ignored;
  std::filesystem::remove_all(directory_, ignored);
}

void run(const onceward::AnyStore& store, const std::string& db,
         const std::function<void(int)>& activate) {
  const auto counts = [&] { return store.status().counts; };
  std::cout << std::unitbuf
            << "Each round activates rules, starts a worker that counts them, and kills it.\n\n";

  for (int kills = 0, rules = first_round_rules; kills < kills_wanted;) {
    activate(rules);
    const onceward::Counts before = counts();

    Worker worker{db};
    worker.run_until([&] { return counts().processed >= before.processed + head_start; }, 2ms);
    worker.end(SIGKILL);

    const onceward::Counts after = counts();
    if (after.processed - before.processed >= before.pending) {
      rules *= 2;
      if (rules > most_round_rules) throw std::runtime_error{"the worker kept finishing first"};
      std::cout << "That worker finished before the kill. The next gets " << rules << " rules.\n";
      continue;
    }
    std::cout << "SIGKILL " << ++kills << ": " << after.processed << " events processed, "
              << after.running << " claimed by dead workers, " << after.pending << " pending\n";
  }

  std::cout << "\nA last worker takes over the rest, as the dead workers' leases expire.\n\n";
  Worker worker{db};
  worker.run_until([&] { return unfinished(counts()) == 0; }, 50ms);
  worker.end(SIGTERM);
}

}  // namespace demo
