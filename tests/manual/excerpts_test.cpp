// What holds for every page. samples_test.cpp runs the samples of each.

#include <algorithm>
#include <cctype>
#include <iomanip>
#include <set>
#include <sstream>

#include "tests/manual/page.hpp"
#include "tests/support/catch.hpp"

namespace onceward::test {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> pages() {
  std::vector<fs::path> found{"README.md", "CHANGELOG.md", "CONTRIBUTING.md", "tests/README.md"};
  for (const auto& entry : fs::directory_iterator{source_root / "docs"}) {
    if (entry.path().extension() == ".md") found.push_back("docs" / entry.path().filename());
  }
  return found;
}

/// Each run of lines between blank ones, without its indentation.
Lines paragraphs(const std::string& text) {
  Lines found(1);
  for (const std::string& line : lines_of(text)) {
    const std::size_t start = line.find_first_not_of(' ');
    if (start == std::string::npos) {
      found.emplace_back();
    } else {
      found.back() += line.substr(start) + '\n';
    }
  }
  return found;
}

/// The anchors that GitHub gives a page's headings.
std::set<std::string> anchors_of(const Page& page) {
  std::set<std::string> anchors;
  for (const std::string& line : lines_of(page.prose())) {
    if (!line.starts_with('#')) continue;
    std::string anchor;
    for (const char character : line.substr(line.find(' ') + 1)) {
      const auto byte = static_cast<unsigned char>(character);
      if (character == ' ') anchor += '-';
      if (std::isalnum(byte) != 0 || character == '-' || character == '_') {
        anchor += static_cast<char>(std::tolower(byte));
      }
    }
    anchors.insert(anchor);
  }
  return anchors;
}

/// The name of every test case in the sources, where it is written as one string.
std::set<std::string> test_names() {
  const std::string opening = "\nTEST_CASE(";
  std::set<std::string> names;
  for (const auto& entry : fs::recursive_directory_iterator{source_root / "tests"}) {
    if (entry.path().extension() != ".cpp") continue;
    const std::string text = read_file(entry);
    for (std::size_t at = text.find(opening); at != std::string::npos;
         at = text.find(opening, at)) {
      at += opening.size();
      std::istringstream rest{text.substr(at)};
      std::string name;
      rest >> std::quoted(name);
      names.insert(name);
    }
  }
  return names;
}

TEST_CASE("the manual's C++, CMake and TypeScript are taken from examples that are run") {
  std::string examples;
  const std::set<fs::path> sources{".cpp", ".hpp", ".ts", ".txt"};
  for (const auto& entry : fs::recursive_directory_iterator{source_root / "examples"}) {
    if (!sources.contains(entry.path().extension())) continue;
    for (const std::string& paragraph : paragraphs(read_file(entry))) examples += paragraph;
  }
  int excerpts = 0;
  for (const fs::path& path : pages()) {
    const Page page{path};
    for (const Page::Sample& sample : page.samples()) {
      if (!sample.is_excerpt()) continue;
      ++excerpts;
      for (const std::string& paragraph : paragraphs(sample.text)) {
        INFO(path << ":\n" << paragraph);
        CHECK(examples.find(paragraph) != std::string::npos);
      }
    }
  }
  CHECK(excerpts > 10);
}

TEST_CASE("every page of the manual is in the README, and a test takes its samples") {
  const std::string readme = read_file(source_root / "README.md");
  const std::string tests = read_file(source_root / "tests/manual/samples_test.cpp") +
                            read_file(source_root / "tests/packaging/outside_test.cpp") +
                            read_file(source_root / "tests/clients/protocol/samples.mjs");
  for (const fs::path& path : pages()) {
    INFO(path);
    if (path != "README.md") CHECK(readme.find("(" + path.string() + ")") != std::string::npos);
    const auto is_quoted = [&](char quote) {
      return tests.find(quote + path.string() + quote) != std::string::npos;
    };
    if (!Page{path}.left().empty()) CHECK((is_quoted('"') || is_quoted('\'')));
  }
}

TEST_CASE("the manual's links lead to files and headings that exist") {
  int anchors = 0;
  for (const fs::path& path : pages()) {
    const Page page{path};
    const std::string& text = page.prose();
    for (std::size_t at = text.find("]("); at != std::string::npos; at = text.find("](", at)) {
      at += 2;
      const std::string target = text.substr(at, text.find(')', at) - at);
      const bool is_lambda = text[at - 3] == '[';
      if (is_lambda || target.starts_with("https://")) continue;
      INFO(path << " links to " << target);
      const std::size_t hash = target.find('#');
      const fs::path file = hash == 0 ? path : path.parent_path() / target.substr(0, hash);
      const bool found = exists(source_root / file);
      CHECK(found);
      if (!found || hash == std::string::npos) continue;
      ++anchors;
      CHECK(anchors_of(Page{file}).contains(target.substr(hash + 1)));
    }
  }
  CHECK(anchors > 10);
}

TEST_CASE("each test that the tests' page names exists") {
  const std::set<std::string> names = test_names();
  int named = 0;
  for (const std::string& line : lines_of(Page{"tests/README.md"}.prose())) {
    if (!line.starts_with("- `") && !line.starts_with("| `")) continue;
    ++named;
    const std::size_t start = line.find('`') + 1;
    const std::string name = line.substr(start, line.find('`', start) - start);
    INFO("tests/README.md names a test that no source has; rename it there too: " << name);
    CHECK(names.contains(name));
  }
  CHECK(named > 10);
}

}  // namespace
}  // namespace onceward::test
