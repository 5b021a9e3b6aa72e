#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <vector>

#include "runtime/store/schema/defects.hpp"

/// SQLite keeps a database's latest commits in a WAL, which it finds by the name beside the file's.
/// Two processes that share the file but not the WAL lose each other's commits.
namespace onceward::sqlite {

/// Throws `UnfitDatabase` if others may reach the file from a folder that this process does not
/// see.
void check_shares_its_folder(const std::filesystem::path& file);

/// A defect for the file, and for each of the two beside it, that this process may not write.
std::vector<detail::Defect> unwritable_files(const std::filesystem::path& file);

/// The WAL that a store has open. Thread-safe.
class OpenWal {
 public:
  /// Whether that path no longer names the file that it named at an earlier call.
  bool was_replaced(const char* path);

 private:
  std::atomic<std::uint64_t> inode_{0};
};

}  // namespace onceward::sqlite
