#include "tests/sim/machine/disk.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace onceward::sim {
namespace {

constexpr std::size_t sector_bytes = 512;

template <class Test>
bool any_other(const Disk::Handle& handle, const Test& test) {
  return std::ranges::any_of(handle.file->handles, [&](const Disk::Handle* other) {
    return other != &handle && test(*other);
  });
}

void make_durable(Disk::File& file, std::size_t offset, std::size_t end) {
  end = std::min({end, file.bytes.size(), file.synced.size()});
  if (offset < end) std::memcpy(&file.synced[offset], &file.bytes[offset], end - offset);
}

}  // namespace

void Disk::forget(const Process& process) {
  for (const auto& [name, file] : files_) {
    std::erase_if(file->handles, [&](const Handle* each) { return each->process == &process; });
  }
}

void Disk::lose_power() {
  const double kept = random_->one_of({0.0, 0.5, 0.99});
  for (const auto& [name, file] : files_) {
    if (random_->chance(kept)) file->synced.resize(file->bytes.size());
    for (const auto& [offset, end] : std::exchange(file->unsynced, {})) {
      for (std::size_t at = offset - offset % sector_bytes; at < end; at += sector_bytes) {
        if (random_->chance(kept)) make_durable(*file, at, at + sector_bytes);
      }
    }
    file->bytes = file->synced;
  }
}

Disk::Handle* Disk::open(const char* name) {
  std::shared_ptr<File> temporary;
  std::shared_ptr<File>& file = name != nullptr ? files_[name] : temporary;
  if (!file) file = std::make_shared<File>();
  return file->handles.emplace_back(new Handle{file, &scheduler_->process()});
}

void Disk::close(Handle* handle) {
  std::erase(handle->file->handles, handle);
  delete handle;
}

int Disk::read(const Handle& handle, void* to, std::size_t size, std::size_t offset) const {
  if (fails(Operation::read)) return SQLITE_IOERR_READ;
  const std::vector<char>& bytes = handle.file->bytes;
  const std::size_t there = offset < bytes.size() ? std::min(size, bytes.size() - offset) : 0;
  if (there > 0) std::memcpy(to, &bytes[offset], there);
  std::memset(static_cast<char*>(to) + there, 0, size - there);
  return there == size ? SQLITE_OK : SQLITE_IOERR_SHORT_READ;
}

int Disk::write(const Handle& handle, const void* from, std::size_t size,
                std::size_t offset) const {
  File& file = *handle.file;
  // A commit writes many pages, and each would be much the same point.
  if (random_->chance(0.1)) scheduler_->point();
  const bool grows = offset + size > file.bytes.size();
  if (grows && fails(Operation::grow)) return SQLITE_FULL;
  if (fails(Operation::write)) return SQLITE_IOERR_WRITE;
  if (grows) file.bytes.resize(offset + size);
  std::memcpy(&file.bytes[offset], from, size);
  file.unsynced.emplace_back(offset, offset + size);
  return SQLITE_OK;
}

int Disk::sync(const Handle& handle) {
  File& file = *handle.file;
  scheduler_->point();
  scheduler_->sleep(random_->up_to(sync_time_));
  if (fails(Operation::sync)) return SQLITE_IOERR_FSYNC;
  file.synced.resize(file.bytes.size());
  file.synced_at = scheduler_->now();
  for (const auto& [offset, end] : std::exchange(file.unsynced, {}))
    make_durable(file, offset, end);
  scheduler_->point();
  return SQLITE_OK;
}

int Disk::lock(Handle& handle, int level) {
  const auto other_has = [&](int least) {
    return any_other(handle, [least](const Handle& other) { return other.lock >= least; });
  };
  if (level <= handle.lock) return SQLITE_OK;
  if (other_has(level == SQLITE_LOCK_SHARED ? SQLITE_LOCK_PENDING : SQLITE_LOCK_RESERVED)) {
    return SQLITE_BUSY;
  }
  const bool blocked = level == SQLITE_LOCK_EXCLUSIVE && other_has(SQLITE_LOCK_SHARED);
  handle.lock = blocked ? SQLITE_LOCK_PENDING : level;
  return blocked ? SQLITE_BUSY : SQLITE_OK;
}

void* Disk::map_memory(Handle& handle, std::size_t region, std::size_t size, bool extend) {
  std::vector<std::vector<char>>& regions = handle.file->shared_memory;
  // The first to map it starts it anew, which makes SQLite recover the WAL.
  if (!std::exchange(handle.maps_memory, true) &&
      !any_other(handle, [](const Handle& other) { return other.maps_memory; })) {
    regions.clear();
  }
  while (extend && regions.size() <= region) regions.emplace_back(size);
  return region < regions.size() ? regions[region].data() : nullptr;
}

int Disk::lock_memory(Handle& handle, unsigned locks, int flags) {
  if ((flags & SQLITE_SHM_UNLOCK) != 0) {
    handle.shared_locks &= ~locks;
    handle.exclusive_locks &= ~locks;
    return SQLITE_OK;
  }
  const bool exclusive = (flags & SQLITE_SHM_EXCLUSIVE) != 0;
  if (any_other(handle, [&](const Handle& other) {
        return (locks & (other.exclusive_locks | (exclusive ? other.shared_locks : 0))) != 0;
      })) {
    return SQLITE_BUSY;
  }
  (exclusive ? handle.exclusive_locks : handle.shared_locks) |= locks;
  if (exclusive) scheduler_->point();
  return SQLITE_OK;
}

}  // namespace onceward::sim
