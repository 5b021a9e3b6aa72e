// Runs seeds side by side, each in a process of its own.

#include <malloc.h>
#include <sched.h>
#include <spdlog/fmt/fmt.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <chrono>
#include <map>
#include <system_error>

#include "tests/sim/machine/trace.hpp"
#include "tests/sim/scenario.hpp"

namespace onceward::sim {
namespace {

struct Settings {
  std::uint64_t seed = 1;
  std::optional<std::uint64_t> runs;
  std::optional<int> seconds;
  bool whole_trace = false;
  Break broken = Break::none;
};

/// A seed that takes this long in real time has blocked where the scheduler cannot see it.
constexpr unsigned stuck_seconds = 600;

std::vector<int> usable_cores() {
  cpu_set_t usable;
  sched_getaffinity(0, sizeof usable, &usable);
  std::vector<int> cores;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &usable)) cores.push_back(core);
  }
  return cores;
}

/// One seed's process. Its output is kept in memory, and a clean run's ends with its `Tally`.
class Child {
 public:
  Child(std::uint64_t seed, const Settings& settings, int core)
      : core_{core}, output_{memfd_create("seed", 0)}, pid_{fork()} {
    if (output_ < 0 || pid_ < 0) throw std::system_error{errno, std::generic_category()};
    if (pid_ != 0) return;
    // One thread runs at a time, and passing the turn within a core is much quicker.
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(core, &one);
    sched_setaffinity(0, sizeof one, &one);
    // For the same reason, threads need no heaps of their own.
    mallopt(M_ARENA_MAX, 1);
    alarm(stuck_seconds);
    dup2(output_, STDOUT_FILENO);
    dup2(output_, STDERR_FILENO);
    const Tally tally = run_seed(seed, settings.broken, settings.whole_trace);
    std::_Exit(write(output_, &tally, sizeof tally) == sizeof tally ? EXIT_SUCCESS : EXIT_FAILURE);
  }

  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] int core() const { return core_; }

  [[nodiscard]] std::string take_output() const {
    std::string text(lseek(output_, 0, SEEK_END), '\0');
    text.resize(std::max<ssize_t>(pread(output_, text.data(), text.size(), 0), 0));
    close(output_);
    return text;
  }

 private:
  int core_;
  int output_;
  pid_t pid_;
};

struct Ended {
  int status = 0;
  std::string output;
};

/// Adds the seeds up in their order, whichever ended first, and stops at the first that failed.
class Summary {
 public:
  explicit Summary(std::uint64_t first_seed) : next_{first_seed} {}

  void add(std::uint64_t seed, Ended ended) {
    waiting_[seed] = std::move(ended);
    for (; !failed_ && waiting_.contains(next_); ++next_) take(waiting_.extract(next_).mapped());
  }

  [[nodiscard]] bool failed() const { return failed_.has_value(); }

  void print() const {
    fmt::print(R"({{"runs":{},"events":{},"faults":{},"handler_faults":{},"trace":"{:016x}"{}}})"
               "\n",
               runs_, total_.events, total_.faults, total_.handler_faults, total_.trace,
               failed_ ? fmt::format(R"(,"failed_seed":{})", *failed_) : "");
  }

 private:
  void take(const Ended& ended) {
    std::string_view output = ended.output;
    ++runs_;
    if (ended.status == 0) {
      Tally tally;
      output.copy(reinterpret_cast<char*>(&tally), sizeof tally, output.size() - sizeof tally);
      output.remove_suffix(sizeof tally);
      total_ = {total_.events + tally.events, total_.faults + tally.faults,
                total_.handler_faults + tally.handler_faults,
                hash_text(total_.trace, std::to_string(tally.trace))};
    }
    fmt::print("{}", output);
    if (ended.status != 0) {
      failed_ = next_;
      total_.trace = hash_text(total_.trace, output);
      if (WIFSIGNALED(ended.status)) fmt::print("FAILED: {}\n", strsignal(WTERMSIG(ended.status)));
      fmt::print(
          "seed {0} failed; for its whole trace, run again with --seed {0} --runs 1 --trace\n",
          next_);
    }
    std::fflush(stdout);
  }

  std::uint64_t next_;
  std::map<std::uint64_t, Ended> waiting_;
  std::uint64_t runs_ = 0;
  Tally total_;
  std::optional<std::uint64_t> failed_;
};

int simulate(const Settings& settings) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point ends = settings.seconds
                                     ? Clock::now() + std::chrono::seconds{*settings.seconds}
                                     : Clock::time_point::max();
  std::uint64_t runs_left = settings.runs.value_or(settings.seconds ? UINT64_MAX : 1);
  std::vector<int> cores = usable_cores();
  std::map<std::uint64_t, Child> running;
  Summary summary{settings.seed};
  for (std::uint64_t seed = settings.seed;;) {
    for (; !cores.empty() && runs_left > 0 && !summary.failed() && Clock::now() < ends;
         --runs_left) {
      running.try_emplace(seed, seed, settings, cores.back());
      cores.pop_back();
      ++seed;
    }
    if (running.empty()) break;
    int status = 0;
    const pid_t pid = wait(&status);
    const auto child =
        std::ranges::find(running, pid, [](const auto& each) { return each.second.pid(); });
    if (child == running.end()) continue;
    summary.add(child->first, {status, child->second.take_output()});
    cores.push_back(child->second.core());
    running.erase(child);
  }
  summary.print();
  return summary.failed() ? EXIT_FAILURE : EXIT_SUCCESS;
}

}  // namespace
}  // namespace onceward::sim

int main(int argc, char** argv) {
  using onceward::sim::Break;
  onceward::sim::Settings settings;
  const std::map<std::string, Break> breaks{
      {"no-fence", Break::no_fence},
      {"no-receipt", Break::no_receipt},
      {"settle-before-effect", Break::settle_before_effect},
      {"key-freed-early", Break::key_freed_early},
      {"lost-wake-up", Break::lost_wake_up},
      {"lock-held-by-failure", Break::lock_held_by_failure},
      {"short-renewal", Break::short_renewal},
      {"blind-renewal", Break::blind_renewal},
      {"lost-notice", Break::lost_notice},
      {"repeated-on-dead", Break::repeated_on_dead},
      {"unfenced-rebuild", Break::unfenced_rebuild},
      {"echoing-rebuild", Break::echoing_rebuild},
      {"forgetful-join", Break::forgetful_join},
      {"forgotten-starts", Break::forgotten_starts},
      {"forgotten-group-starts", Break::forgotten_group_starts},
      {"forgotten-permits", Break::forgotten_permits},
      {"ignored-hold", Break::ignored_hold},
      {"leaky-breaker", Break::leaky_breaker},
      {"costly-probe", Break::costly_probe},
      {"stuck-turn", Break::stuck_turn},
      {"oldest-first", Break::oldest_first},
      {"lost-group", Break::lost_group},
      {"early-timer", Break::early_timer},
      {"late-timer", Break::late_timer},
      {"stuck-timer", Break::stuck_timer},
      {"repeated-timer", Break::repeated_timer},
      {"lost-replacement", Break::lost_replacement},
      {"lying-cancel", Break::lying_cancel},
      {"ignored-max-delay", Break::ignored_max_delay},
      {"timers-in-rebuild", Break::timers_in_rebuild},
      {"notice-left", Break::notice_left},
      {"copy-left", Break::copy_left},
      {"timer-left", Break::timer_left},
      {"error-left", Break::error_left},
      {"greedy-erase", Break::greedy_erase},
      {"stranded-key", Break::stranded_key},
      {"unfenced-erase", Break::unfenced_erase},
      {"unguarded-call", Break::unguarded_call}};
  std::string broken;
  const CLI::Validator whole_number = CLI::Range(std::int64_t{0}, INT64_MAX).description("");
  const CLI::Validator count = CLI::Range(1, INT32_MAX).description("");
  CLI::App app{"Runs Onceward under seeded faults, in virtual time.", "scripts/simulate"};
  app.add_option("--seed", settings.seed, "The first seed (1)")->check(whole_number);
  app.add_option("--runs", settings.runs, "How many seeds (1)")->check(count);
  app.add_option("--seconds", settings.seconds, "Start further seeds for this long")->check(count);
  app.add_flag("--trace", settings.whole_trace, "Print all that happens");
  app.add_option("--break", broken, "Put this fault into the store")->check(CLI::IsMember{breaks});
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? EXIT_SUCCESS : 2;
  }
  if (!broken.empty()) settings.broken = breaks.at(broken);
  return onceward::sim::simulate(settings);
}
