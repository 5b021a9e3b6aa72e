#include "tests/support/process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <fstream>
#include <system_error>

namespace onceward::test {
namespace {

std::vector<std::string> environment(const ProcessOptions& options) {
  std::vector<std::string> entries;
  for (char** next = environ; *next != nullptr; ++next) {
    const std::string entry = *next;
    if (!options.env.contains(entry.substr(0, entry.find('=')))) entries.push_back(entry);
  }
  for (const auto& [name, value] : options.env) {
    if (value) entries.push_back(name + '=' + *value);
  }
  return entries;
}

std::vector<char*> null_terminated(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

/// The writing end of a pipe whose other end is closed.
int broken_pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    throw std::system_error{errno, std::generic_category(), "cannot create a pipe"};
  }
  close(ends[0]);
  return ends[1];
}

/// A line for each thread: its name, and where in the kernel it waits.
std::string threads_of(pid_t pid) {
  std::string lines;
  std::error_code ended;
  for (const auto& thread :
       std::filesystem::directory_iterator{"/proc/" + std::to_string(pid) + "/task", ended}) {
    for (const char* const fact : {"comm", "wchan"}) {
      std::string text;
      std::getline(std::ifstream{thread.path() / fact}, text);
      lines += ' ' + text;
    }
    lines += '\n';
  }
  return lines;
}

}  // namespace

Process::Process(std::vector<std::string> command, const ProcessOptions& options)
    : program_{command.at(0)} {
  std::string directory = options.directory;
  if (directory.empty()) {
    directory = files_.file("cwd");
    std::filesystem::create_directory(directory);
  }
  // Files, unlike pipes, never block a child that writes much.
  const std::string in = files_.write("stdin", options.input);
  const std::string out = files_.write("stdout", "");
  const std::string err = files_.write("stderr", "");
  const int broken = options.closed_stdout ? broken_pipe() : -1;

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, in.c_str(), O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, out.c_str(), O_WRONLY | O_APPEND, 0);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, err.c_str(), O_WRONLY | O_APPEND, 0);
  if (options.closed_stdout) posix_spawn_file_actions_adddup2(&actions, broken, STDOUT_FILENO);
  posix_spawn_file_actions_addchdir_np(&actions, directory.c_str());

  // A signal that the test runner ignores would otherwise stay ignored in the child.
  sigset_t all;
  sigfillset(&all);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);

  std::vector<std::string> variables = environment(options);
  const int error =
      posix_spawnp(&pid_, program_.c_str(), &actions, &attributes, null_terminated(command).data(),
                   null_terminated(variables).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (options.closed_stdout) close(broken);
  if (error != 0) throw std::system_error{error, std::generic_category(), "cannot run " + program_};
}

Process::~Process() {
  if (!running()) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

bool Process::running() {
  int status = 0;
  if (!status_ && waitpid(pid_, &status, WNOHANG) == pid_) {
    status_ = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
  }
  return !status_;
}

void Process::signal(int number) {
  if (running()) kill(pid_, number);
}

Finished Process::wait(std::chrono::milliseconds bound) {
  if (!eventually([this] { return !running(); }, bound)) {
    throw std::runtime_error{program_ + " did not end in time. Its threads:\n" + threads_of(pid_) +
                             "Its standard error:\n" + err()};
  }
  return {*status_, out(), err()};
}

std::string Process::out() const { return read_file(files_.file("stdout")); }

std::string Process::err() const { return read_file(files_.file("stderr")); }

std::ptrdiff_t thread_count(pid_t pid) {
  return std::distance(
      std::filesystem::directory_iterator{"/proc/" + std::to_string(pid) + "/task"}, {});
}

Finished run(std::vector<std::string> command, const ProcessOptions& options) {
  return Process{std::move(command), options}.wait();
}

}  // namespace onceward::test
