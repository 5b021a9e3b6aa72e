#include "apps/onceward/worker/footprint.hpp"

#include <malloc.h>
#include <pthread.h>
#include <sys/resource.h>

#include <cstddef>

namespace onceward::cli {

// Left alone, glibc maps 64 MiB of heap and 8 MiB of stack for each thread, and each of those heaps
// keeps the room of the large payloads that it has held.
void keep_footprint_small() {
#ifdef __GLIBC__
  constexpr int mebibyte = 1 << 20;
  mallopt(M_MMAP_THRESHOLD, mebibyte);
  mallopt(M_TRIM_THRESHOLD, 8 * mebibyte);
  // Threads contend for a single heap, so it pays only where the mapping itself is limited.
  if (rlimit mapped{}; getrlimit(RLIMIT_AS, &mapped) == 0 && mapped.rlim_cur != RLIM_INFINITY) {
    mallopt(M_ARENA_MAX, 1);
  }

  pthread_attr_t threads;
  pthread_attr_init(&threads);
  pthread_attr_setstacksize(&threads, std::size_t{2} * mebibyte);
  pthread_setattr_default_np(&threads);
  pthread_attr_destroy(&threads);
#endif
}

void raise_descriptor_limit() {
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
}

}  // namespace onceward::cli
