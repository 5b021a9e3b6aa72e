// The portable program's bin/onceward. It is linked statically, and replaces itself with the
// bundled dynamic loader, which runs the program on the libraries in lib/onceward.

#include <sys/auxv.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

namespace {

[[noreturn]] void fail(const std::string& message) {
  std::fprintf(stderr, "onceward: %s\n", message.c_str());
  std::exit(1);
}

/// The folder above this file's, whichever symbolic link it was started by.
std::string top_folder() {
  char* path = realpath("/proc/self/exe", nullptr);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel gives the address as a number.
  const auto* const started_as = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
  if (path == nullptr) path = realpath(started_as, nullptr);
  if (path == nullptr) fail(std::string{"cannot find its own file: "} + std::strerror(errno));
  const std::string file = path;
  std::free(path);
  const std::string bin = file.substr(0, file.rfind('/'));
  return bin.substr(0, bin.rfind('/'));
}

}  // namespace

int main(int argc, char** argv) {
  const std::string libraries = top_folder() + "/lib/onceward";
  // GCONV_PATH is a list, and has no way to escape its separator.
  if (libraries.find(':') != std::string::npos) {
    fail("cannot run from \"" + libraries + "\"; move it to a path with no colon");
  }
  setenv("GCONV_PATH", (libraries + "/gconv").c_str(), 1);
  // These were meant for the machine's own OpenSSL and C library.
  setenv("OPENSSL_CONF", "", 1);
  unsetenv("LD_PRELOAD");
  unsetenv("LD_AUDIT");

  // The kernel names a process after the file that it runs, so the loader is called onceward too.
  const std::string loader = libraries + "/loader/onceward";
  const std::string program = libraries + "/onceward";
  std::vector<const char*> arguments{"onceward",  "--library-path", "$ORIGIN",
                                     "--preload", "isolation.so",   program.c_str()};
  if (argc > 1) arguments.insert(arguments.end(), argv + 1, argv + argc);
  arguments.push_back(nullptr);
  execv(loader.c_str(), const_cast<char* const*>(arguments.data()));
  const std::string reason = std::strerror(errno);
  fail("cannot run \"" + loader + "\": " + reason +
       "; keep bin/onceward in the folder that it came in, and make a symbolic link to it");
}
