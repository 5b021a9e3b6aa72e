#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "tests/support/process.hpp"

namespace onceward::test {

using Lines = std::vector<std::string>;

extern const std::filesystem::path source_root;

/// `text` with every `from` replaced. Throws if there is none.
std::string with(std::string text, const std::string& from, const std::string& to);

/// A Markdown page, and those of its fenced samples that no test has taken yet.
class Page {
 public:
  struct Sample {
    std::string language;
    std::string text{};

    /// It is a part of a source file, and is compiled there.
    [[nodiscard]] bool is_excerpt() const;
  };

  /// `path` starts at the root of the project.
  explicit Page(const std::filesystem::path& path);

  [[nodiscard]] const std::string& prose() const { return prose_; }
  [[nodiscard]] const std::vector<Sample>& samples() const { return samples_; }

  /// Removes the first sample in that language. Throws if there is none.
  std::string take(const std::string& language);

  /// The samples still to be run: all but excerpts and output, which has no language or is `http`.
  [[nodiscard]] Lines left() const;
  void check_none_left() const;

 private:
  std::string prose_;
  std::vector<Sample> samples_;
};

/// An empty directory in which to run Bash, with this build's programs on the PATH and the project
/// in $SOURCE. A script ends at the first command that fails.
class Shell : public TempDir {
 public:
  Shell();

  [[nodiscard]] Finished run(const std::string& script) const;

  /// Gives the output. Throws if the script fails.
  std::string succeed(const std::string& script) const;

  decltype(ProcessOptions::env) env;
};

}  // namespace onceward::test
