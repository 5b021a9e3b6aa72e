#include "apps/onceward/terminal/output.hpp"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <onceward/wording.hpp>
#include <string>

namespace onceward::cli {
namespace {

// Gives 0, or an `errno` value.
int write_all(int stream, std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = ::write(stream, text.data(), text.size());
    if (written >= 0) {
      text.remove_prefix(static_cast<std::size_t>(written));
    } else if (errno == EAGAIN) {
      pollfd output{.fd = stream, .events = POLLOUT, .revents = 0};
      ::poll(&output, 1, -1);
    } else if (errno != EINTR) {
      return errno;
    }
  }
  return 0;
}

}  // namespace

void guard_standard_streams() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    // Opened the wrong way round, so that using the stream still fails.
    if (::fcntl(stream, F_GETFD) < 0) {
      ::open("/dev/null", stream == STDIN_FILENO ? O_WRONLY : O_RDONLY);
    }
  }
}

void print(std::string_view text) {
  if (const int error = write_all(STDOUT_FILENO, text); error != 0) fail_output(error);
}

void fail_output(int error) {
  throw OutputFailed{std::string{"cannot write to stdout: "} + std::strerror(error)};
}

// Not through stdio, which at the program's exit would wait to flush what a blocked log holds.
void print_error_line(const std::string& line) { write_all(STDERR_FILENO, line + '\n'); }

void report(std::string_view message) { print_error_line(printable(message)); }

void print_after_commit(const std::string& deed, const std::string& result) {
  try {
    print(result + "\n");
  } catch (const OutputFailed& failure) {
    throw OutputFailed{std::string{failure.what()} + "; the " + deed + " did commit: " + result};
  }
}

}  // namespace onceward::cli
