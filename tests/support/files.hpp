#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace onceward::test {

/// A new directory, removed with all that it holds on destruction.
class TempDir {
 public:
  TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

  /// The path of `name` in this directory.
  [[nodiscard]] std::string file(std::string_view name) const;

  /// Creates or replaces the file `name`, and gives its path.
  std::string write(std::string_view name, std::string_view content) const;

 private:
  std::filesystem::path path_;
};

/// Throws if the file cannot be opened.
std::string read_file(const std::filesystem::path& file);

/// `../shared/data/<folder>`, seen from the source tree, if it is there.
std::optional<std::filesystem::path> shared_data(std::string_view folder);

/// The `.json` files in `folder`, sorted.
std::vector<std::filesystem::path> json_files(const std::filesystem::path& folder);

/// The lines of `text`, without their line feeds.
std::vector<std::string> lines_of(std::string_view text);

}  // namespace onceward::test
