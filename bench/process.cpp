#include "bench/process.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <ctime>
#include <fstream>
#include <stdexcept>
#include <string>
#include <system_error>
#include <vector>

namespace onceward::bench {
namespace {

pid_t spawn(const char* program, std::vector<std::string> arguments, int log_fd, int kept_fd) {
  std::vector<char*> argv;
  argv.reserve(arguments.size() + 1);
  for (std::string& argument : arguments) argv.push_back(argument.data());
  argv.push_back(nullptr);

  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) throw std::system_error{errno, std::generic_category(), "cannot start a process"};
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(log_fd, STDERR_FILENO);
    // A connection of the mock cluster that a worker inherited would outlive its broker.
    constexpr int most_fds = 1024;
    for (int fd = STDERR_FILENO + 1; fd < most_fds; ++fd) {
      if (fd != kept_fd) fcntl(fd, F_SETFD, FD_CLOEXEC);
    }
    if (getppid() == parent) execv(program, argv.data());
    _exit(127);
  }
  return child;
}

std::vector<std::string> arguments_for(const Settings& settings, ChildSettings part) {
  std::vector<std::string> arguments = settings.arguments;
  arguments.insert(arguments.end(), {"--child", std::to_string(static_cast<int>(part.role)),
                                     std::to_string(part.slot), std::to_string(part.ledger_fd)});
  return arguments;
}

}  // namespace

Memory memory_of(pid_t process) {
  // getrusage would count the peak of whatever program started this one.
  std::ifstream status{"/proc/" + std::to_string(process) + "/status"};
  Memory memory;
  for (std::string line; std::getline(status, line);) {
    const auto megabytes = [&] { return std::stod(line.substr(line.find(':') + 1)) / 1024; };
    if (line.starts_with("VmRSS:")) memory.now_mb = megabytes();
    if (line.starts_with("VmHWM:")) memory.peak_mb = megabytes();
  }
  return memory;
}

std::chrono::nanoseconds cpu_time_of(pid_t process) {
  clockid_t clock{};
  timespec used{};
  if (clock_getcpuclockid(process, &clock) == 0) clock_gettime(clock, &used);
  return std::chrono::seconds{used.tv_sec} + std::chrono::nanoseconds{used.tv_nsec};
}

Child::Child(const Settings& settings, ChildSettings part)
    : who_{part.role == Role::worker ? "a worker" : "a producer"},
      pid_{spawn("/proc/self/exe", arguments_for(settings, part), STDERR_FILENO, part.ledger_fd)} {}

Child::Child(const std::vector<std::string>& command, int log_fd, int file_fd)
    : who_{command.front()}, pid_{spawn(command.front().c_str(), command, log_fd, file_fd)} {}

Child::~Child() { end(SIGKILL); }

void Child::end(int number) {
  if (reaped_) return;
  kill(pid_, number);
  waitpid(pid_, nullptr, 0);
  reaped_ = true;
}

bool Child::running() {
  if (reaped_) return false;
  int status = 0;
  if (waitpid(pid_, &status, WNOHANG) == 0) return true;
  reaped_ = true;
  if (status == 0) return false;
  throw std::runtime_error{
      WIFSIGNALED(status) ? who_ + " died of signal " + std::to_string(WTERMSIG(status))
                          : who_ + " exited with status " + std::to_string(WEXITSTATUS(status))};
}

void Child::signal(int number) const {
  if (!reaped_) kill(pid_, number);
}

}  // namespace onceward::bench
