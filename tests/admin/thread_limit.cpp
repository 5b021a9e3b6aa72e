// Preloaded, it lets a process have at most THREAD_LIMIT threads. The kernel's own limit counts all
// of a user's processes, and spares root.

#include <dlfcn.h>
#include <pthread.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdlib>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved.
extern "C" int pthread_create(pthread_t* thread, const pthread_attr_t* attributes,
                              void* (*body)(void*), void* argument) noexcept {
  // A directory has two links, and one for each directory in it.
  struct stat tasks{};
  stat("/proc/self/task", &tasks);
  if (tasks.st_nlink - 2 >= std::strtoul(std::getenv("THREAD_LIMIT"), nullptr, 10)) return EAGAIN;
  const auto real = reinterpret_cast<decltype(&pthread_create)>(dlsym(RTLD_NEXT, "pthread_create"));
  return real(thread, attributes, body, argument);
}
