#include "tests/support/files.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <system_error>

namespace onceward::test {

namespace fs = std::filesystem;

TempDir::TempDir() {
  std::string pattern = fs::temp_directory_path() / "onceward-test-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) {
    throw std::system_error{errno, std::generic_category(), "cannot create " + pattern};
  }
  path_ = pattern;
}

TempDir::~TempDir() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::string TempDir::file(std::string_view name) const { return path_ / name; }

std::string TempDir::write(std::string_view name, std::string_view content) const {
  std::ofstream out{file(name), std::ios::binary};
  if (!(out << content << std::flush)) throw std::runtime_error{"cannot write " + file(name)};
  return file(name);
}

std::string read_file(const fs::path& file) {
  const std::ifstream in{file, std::ios::binary};
  if (!in) throw std::runtime_error{"cannot read " + file.string()};
  std::ostringstream content;
  content << in.rdbuf();
  return std::move(content).str();
}

std::optional<fs::path> shared_data(std::string_view folder) {
  fs::path path = fs::path{ONCEWARD_SHARED_DATA} / folder;
  if (!fs::is_directory(path)) return std::nullopt;
  return path;
}

std::vector<fs::path> json_files(const fs::path& folder) {
  std::vector<fs::path> files;
  for (const auto& entry : fs::directory_iterator{folder}) {
    if (entry.path().extension() == ".json") files.push_back(entry.path());
  }
  std::sort(files.begin(), files.end());
  return files;
}

std::vector<std::string> lines_of(std::string_view text) {
  std::istringstream in{std::string{text}};
  std::vector<std::string> lines;
  for (std::string line; std::getline(in, line);) lines.push_back(line);
  return lines;
}

}  // namespace onceward::test
