// SQLite's tables of functions for files and mutexes, which lead to the simulated machine.

#include <algorithm>
#include <array>
#include <cassert>

#include "tests/sim/machine/machine.hpp"

namespace onceward::sim {
namespace {

Machine* machine = nullptr;

struct OpenFile {
  sqlite3_file base;
  Disk::Handle* handle;
};

Disk::Handle& handle_of(sqlite3_file* file) { return *reinterpret_cast<OpenFile*>(file)->handle; }

sqlite3_io_methods file_methods() {
  sqlite3_io_methods methods{};
  methods.iVersion = 2;
  methods.xClose = [](sqlite3_file* file) {
    Disk::close(&handle_of(file));
    return SQLITE_OK;
  };
  methods.xRead = [](sqlite3_file* file, void* to, int size, sqlite3_int64 offset) {
    return machine->disk.read(handle_of(file), to, size, offset);
  };
  methods.xWrite = [](sqlite3_file* file, const void* from, int size, sqlite3_int64 offset) {
    return machine->disk.write(handle_of(file), from, size, offset);
  };
  methods.xTruncate = [](sqlite3_file* file, sqlite3_int64 size) {
    handle_of(file).file->bytes.resize(size);
    return SQLITE_OK;
  };
  methods.xSync = [](sqlite3_file* file, int) { return machine->disk.sync(handle_of(file)); };
  methods.xFileSize = [](sqlite3_file* file, sqlite3_int64* size) {
    *size = std::ssize(handle_of(file).file->bytes);
    return SQLITE_OK;
  };
  methods.xLock = [](sqlite3_file* file, int level) { return Disk::lock(handle_of(file), level); };
  methods.xUnlock = [](sqlite3_file* file, int level) {
    handle_of(file).lock = std::min(handle_of(file).lock, level);
    return SQLITE_OK;
  };
  methods.xCheckReservedLock = [](sqlite3_file* file, int* reserved) {
    *reserved = std::ranges::any_of(handle_of(file).file->handles, [](const Disk::Handle* each) {
      return each->lock >= SQLITE_LOCK_RESERVED;
    });
    return SQLITE_OK;
  };
  methods.xFileControl = [](sqlite3_file*, int, void*) { return SQLITE_NOTFOUND; };
  methods.xSectorSize = [](sqlite3_file*) { return 512; };
  methods.xDeviceCharacteristics = [](sqlite3_file*) { return SQLITE_IOCAP_POWERSAFE_OVERWRITE; };
  methods.xShmMap = [](sqlite3_file* file, int region, int size, int extend, void volatile** to) {
    *to = Disk::map_memory(handle_of(file), region, size, extend != 0);
    return SQLITE_OK;
  };
  methods.xShmLock = [](sqlite3_file* file, int first, int count, int flags) {
    return machine->disk.lock_memory(handle_of(file), ((1U << count) - 1) << first, flags);
  };
  methods.xShmBarrier = [](sqlite3_file*) {};
  methods.xShmUnmap = [](sqlite3_file* file, int) {
    handle_of(file).maps_memory = false;
    return SQLITE_OK;
  };
  return methods;
}

sqlite3_vfs file_system() {
  sqlite3_vfs vfs{};
  vfs.iVersion = 2;
  vfs.szOsFile = sizeof(OpenFile);
  vfs.mxPathname = 100;
  vfs.zName = "simulated";
  vfs.xOpen = [](sqlite3_vfs*, const char* name, sqlite3_file* file, int flags, int* opened) {
    static const sqlite3_io_methods methods = file_methods();
    *reinterpret_cast<OpenFile*>(file) = {{&methods}, machine->disk.open(name)};
    if (opened != nullptr) *opened = flags;
    return SQLITE_OK;
  };
  vfs.xDelete = [](sqlite3_vfs*, const char* name, int) {
    machine->disk.remove(name);
    return SQLITE_OK;
  };
  vfs.xAccess = [](sqlite3_vfs*, const char* name, int, int* exists) {
    *exists = machine->disk.exists(name);
    return SQLITE_OK;
  };
  vfs.xFullPathname = [](sqlite3_vfs*, const char* name, int size, char* to) {
    sqlite3_snprintf(size, to, "%s", name);
    return SQLITE_OK;
  };
  vfs.xRandomness = [](sqlite3_vfs*, int size, char* to) {
    std::generate_n(to, size, [] { return static_cast<char>(machine->random.bits()); });
    return size;
  };
  vfs.xSleep = [](sqlite3_vfs*, int microseconds) {
    machine->scheduler.sleep(std::chrono::microseconds{microseconds});
    return microseconds;
  };
  vfs.xGetLastError = [](sqlite3_vfs*, int, char*) { return 0; };
  vfs.xCurrentTimeInt64 = [](sqlite3_vfs*, sqlite3_int64* julian_ms) {
    constexpr sqlite3_int64 epoch_julian_ms = 210'866'760'000'000;
    *julian_ms = epoch_julian_ms + machine->wall_time().time_since_epoch().count();
    return SQLITE_OK;
  };
  return vfs;
}

/// A thread may wait inside SQLite, with a connection's mutex, while another needs that to roll its
/// transaction back. That one is inside a stop callback, whose end the first then waits for where
/// the scheduler cannot see it. So a waiter runs as soon as the mutex is free.
struct Mutex {
  static Mutex& of(sqlite3_mutex* mutex) { return *reinterpret_cast<Mutex*>(mutex); }

  void enter() {
    Scheduler::Thread* const self = machine->scheduler.thread();
    if (depth > 0 && owner != self) {
      assert(waiter == nullptr);
      waiter = self;
      machine->scheduler.sleep(std::chrono::days{1});
      assert(depth == 0);
    }
    owner = self;
    ++depth;
  }

  void leave() {
    if (--depth == 0 && waiter != nullptr)
      machine->scheduler.hand_to(std::exchange(waiter, nullptr));
  }

  Scheduler::Thread* owner = nullptr;
  Scheduler::Thread* waiter = nullptr;
  int depth = 0;
};

sqlite3_mutex_methods mutex_methods() {
  sqlite3_mutex_methods methods{};
  methods.xMutexInit = methods.xMutexEnd = [] { return SQLITE_OK; };
  methods.xMutexAlloc = [](int kind) {
    static std::array<Mutex, 32> statics;
    return reinterpret_cast<sqlite3_mutex*>(kind > SQLITE_MUTEX_RECURSIVE ? &statics.at(kind)
                                                                          : new Mutex);
  };
  methods.xMutexFree = [](sqlite3_mutex* mutex) { delete &Mutex::of(mutex); };
  methods.xMutexEnter = [](sqlite3_mutex* mutex) { Mutex::of(mutex).enter(); };
  methods.xMutexTry = [](sqlite3_mutex*) { return SQLITE_BUSY; };
  methods.xMutexLeave = [](sqlite3_mutex* mutex) { Mutex::of(mutex).leave(); };
  return methods;
}

}  // namespace

void take_over_sqlite(Machine& simulated) {
  static sqlite3_vfs vfs = file_system();
  static const sqlite3_mutex_methods mutexes = mutex_methods();
  machine = &simulated;
  if (sqlite3_config(SQLITE_CONFIG_MUTEX, &mutexes) != SQLITE_OK ||
      sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0) != SQLITE_OK ||
      sqlite3_vfs_register(&vfs, 1) != SQLITE_OK) {
    simulated.trace.fail("SQLite was in use before the simulation");
  }
}

}  // namespace onceward::sim
