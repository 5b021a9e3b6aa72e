#include "bench/workloads/program.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <onceward/event.hpp>
#include <sstream>
#include <system_error>
#include <thread>

namespace onceward::bench {

using namespace std::chrono_literals;

std::string make_secret() {
  std::string digits = EventId::generate().str();
  std::erase(digits, '-');
  return "whsec_" + digits;
}

std::string toml_line(std::string_view key, std::string_view value) {
  return std::string{key} + " = '" + std::string{value} + "'\n";
}

Program::Scratch::Scratch() : fd_{memfd_create("onceward-bench", 0)} {
  if (fd_ < 0) throw std::system_error{errno, std::generic_category(), "cannot make a file"};
}

Program::Scratch::~Scratch() { close(fd_); }

std::string Program::Scratch::text() const {
  std::ostringstream text;
  text << std::ifstream{path()}.rdbuf();
  return text.str();
}

Program::Program(const Settings& settings, const std::string& file, const std::string& secret) {
  const auto program = std::filesystem::read_symlink("/proc/self/exe").replace_filename("onceward");
  if (!exists(program)) {
    throw std::runtime_error{"this workload runs " + program.string() + "; build that too"};
  }
  std::ofstream{file_.path()} << file;
  // A password in the URL stays off the command line, and loopback stays away from any proxy.
  setenv("ONCEWARD_DB", settings.db.c_str(), 1);
  setenv("no_proxy", "*", 1);
  setenv(secret_env, secret.c_str(), 1);
  child_.emplace(std::vector<std::string>{program, "work", "--config", file_.path()}, log_.fd(),
                 file_.fd());
}

Program::Program(const std::vector<std::string>& command)
    : child_{std::in_place, command, log_.fd(), -1} {}

bool Program::running() {
  try {
    return child_->running();
  } catch (const std::runtime_error& error) {
    throw std::runtime_error{error.what() + (": " + log_.text())};
  }
}

void Program::check() {
  if (!running()) throw std::runtime_error{"a process ended early: " + log_.text()};
}

std::uint16_t Program::port_of(const std::string& listener) {
  return await_port(listener + " listening on http://127.0.0.1:", "working until");
}

std::uint16_t Program::await_port(std::string_view listening, std::string_view ready) {
  const auto deadline = std::chrono::steady_clock::now() + 1min;
  while (log_.text().find(ready) == std::string::npos) {
    check();
    if (std::chrono::steady_clock::now() > deadline) {
      throw std::runtime_error{"a process did not start: " + log_.text()};
    }
    std::this_thread::sleep_for(5ms);
  }
  const std::string log = log_.text();
  return static_cast<std::uint16_t>(std::stoi(log.substr(log.find(listening) + listening.size())));
}

void Program::stop() {
  child_->signal(SIGTERM);
  await_end();
}

void Program::await_end() {
  while (running()) std::this_thread::sleep_for(5ms);
}

}  // namespace onceward::bench
