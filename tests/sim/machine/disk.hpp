#pragma once

#include <sqlite3.h>

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "tests/sim/machine/scheduler.hpp"

namespace onceward::sim {

/// Files in memory, with SQLite's locks and shared memory. It knows what is synced.
class Disk {
 public:
  struct Handle;

  struct File {
    std::vector<char> bytes;
    std::vector<char> synced;
    std::vector<std::pair<std::size_t, std::size_t>> unsynced;  ///< Offsets and ends.
    SteadyTime synced_at{};
    std::vector<Handle*> handles;
    std::vector<std::vector<char>> shared_memory;
  };

  struct Handle {
    std::shared_ptr<File> file;
    const Process* process = nullptr;
    int lock = SQLITE_LOCK_NONE;
    bool maps_memory = false;
    /// A bit for each lock in the shared memory.
    unsigned shared_locks = 0;
    unsigned exclusive_locks = 0;
  };

  enum class Operation : std::uint8_t { read, write, grow, sync };

  Disk(Scheduler& scheduler, Random& random, SteadyDuration sync_time)
      : scheduler_{&scheduler}, random_{&random}, sync_time_{sync_time} {}

  /// Asked before each operation whether it is to fail.
  std::function<bool(Operation)> fails = [](Operation) { return false; };

  /// Closes all that the process has open.
  void forget(const Process& process);
  /// Keeps some of the unsynced sectors, and loses the others. No process may have a file open.
  void lose_power();
  /// What was written to the file before then survives a loss of power.
  [[nodiscard]] SteadyTime synced_at(const std::string& name) const {
    return files_.contains(name) ? files_.at(name)->synced_at : SteadyTime{};
  }

  // These do what SQLite's VFS methods of the same names do. A file with no name is temporary.
  Handle* open(const char* name);
  static void close(Handle* handle);
  [[nodiscard]] bool exists(const char* name) const { return files_.contains(name); }
  void remove(const char* name) { files_.erase(name); }
  int read(const Handle& handle, void* to, std::size_t size, std::size_t offset) const;
  int write(const Handle& handle, const void* from, std::size_t size, std::size_t offset) const;
  int sync(const Handle& handle);
  static int lock(Handle& handle, int level);
  static void* map_memory(Handle& handle, std::size_t region, std::size_t size, bool extend);
  int lock_memory(Handle& handle, unsigned locks, int flags);

 private:
  Scheduler* scheduler_;
  Random* random_;
  SteadyDuration sync_time_;
  std::map<std::string, std::shared_ptr<File>> files_;
};

}  // namespace onceward::sim
