// Preloaded, it answers for the names under `.test`, so that no name server is asked:
//
// - The lookup of `hangs.test` never ends.
// - `two.test` has two addresses, of which the first is the port FIRST_PORT of loopback.
// - `four.test` has that address three times before the good one.
// - Any other is loopback.
//
// While the file NO_SOCKETS exists, the process is out of descriptors for the network. The kernel's
// own limit would also starve the sanitizers.

#include <dlfcn.h>
#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <string_view>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved.
extern "C" int getaddrinfo(const char* host, const char* port, const addrinfo* hints,
                           addrinfo** found) {
  const auto real = reinterpret_cast<decltype(&getaddrinfo)>(dlsym(RTLD_NEXT, "getaddrinfo"));
  const std::string_view name = host == nullptr ? "" : host;
  if (!name.ends_with(".test")) return real(host, port, hints, found);
  while (name == "hangs.test") pause();
  const int bad_addresses = name == "four.test" ? 3 : static_cast<int>(name == "two.test");
  for (int made = 0; made < bad_addresses; ++made, found = &(*found)->ai_next) {
    if (real("127.0.0.1", std::getenv("FIRST_PORT"), hints, found) != 0) return EAI_FAIL;
  }
  return real("127.0.0.1", port, hints, found);
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved.
extern "C" int socket(int domain, int type, int protocol) noexcept {
  const char* const mark = std::getenv("NO_SOCKETS");
  if (mark != nullptr && domain == AF_INET && access(mark, F_OK) == 0) {
    errno = EMFILE;
    return -1;
  }
  return reinterpret_cast<decltype(&socket)>(dlsym(RTLD_NEXT, "socket"))(domain, type, protocol);
}
