#include "stores/sqlite/connection/files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "runtime/base/text/text.hpp"

namespace onceward::sqlite {

void check_shares_its_folder(const std::filesystem::path& file) {
  struct statx status{};
  if (statx(AT_FDCWD, file.c_str(), 0, STATX_NLINK | STATX_TYPE, &status) != 0) return;
  if (!S_ISREG(status.stx_mode)) return;
  const auto refuse = [&](const std::string& what, const std::string& cure) {
    detail::refuse_if_any(std::array{detail::Defect{
        detail::excerpt(file.string(), limits::error_bytes) + what +
            " Each side would keep a -wal file of its own, and lose the other's commits.",
        cure}});
  };
  if ((status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0) {
    refuse(" is mounted by itself, without its folder.", "Mount the whole folder instead.");
  }
  if (status.stx_nlink > 1) {
    refuse(" has another name too, as a hard link, which another program may open.",
           "Remove the other name, which `find / -samefile FILE` finds. A symbolic link is safe.");
  }
}

std::vector<detail::Defect> unwritable_files(const std::filesystem::path& file) {
  std::error_code ignored;
  const std::string real = std::filesystem::canonical(file, ignored);
  std::vector<detail::Defect> defects;
  for (const std::string& name : {real, real + "-wal", real + "-shm"}) {
    if (faccessat(AT_FDCWD, name.c_str(), W_OK, AT_EACCESS) == 0 || errno == ENOENT) continue;
    defects.push_back(
        {"This user may not write " + detail::excerpt(name, limits::error_bytes) + ".",
         "Mend its owner, its mode or its mount, and then start the worker again.", std::nullopt,
         true});
  }
  return defects;
}

bool OpenWal::was_replaced(const char* path) {
  struct stat status{};
  const std::uint64_t inode = stat(path, &status) == 0 ? status.st_ino : 0;
  std::uint64_t known = 0;
  return !inode_.compare_exchange_strong(known, inode) && known != inode;
}

}  // namespace onceward::sqlite
