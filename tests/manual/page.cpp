#include "tests/manual/page.hpp"

#include <algorithm>
#include <cstdlib>
#include <stdexcept>

#include "tests/support/catch.hpp"

namespace onceward::test {

const std::filesystem::path source_root = ONCEWARD_SOURCE;

std::string with(std::string text, const std::string& from, const std::string& to) {
  std::size_t at = text.find(from);
  if (at == std::string::npos) throw std::runtime_error{"no " + from + " in: " + text};
  for (; at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

bool Page::Sample::is_excerpt() const {
  return language == "cpp" || language == "cmake" || language == "ts";
}

Page::Page(const std::filesystem::path& path) {
  bool inside = false;
  for (const std::string& line : lines_of(read_file(source_root / path))) {
    if (line.starts_with("```")) {
      inside = !inside;
      if (inside) samples_.push_back({line.substr(3)});
    } else {
      (inside ? samples_.back().text : prose_) += line + '\n';
    }
  }
}

std::string Page::take(const std::string& language) {
  const auto found = std::ranges::find(samples_, language, &Sample::language);
  if (found == samples_.end()) throw std::runtime_error{"no further sample of " + language};
  std::string text = std::move(found->text);
  samples_.erase(found);
  return text;
}

Lines Page::left() const {
  Lines texts;
  for (const Sample& sample : samples_) {
    const bool is_output = sample.language.empty() || sample.language == "http";
    if (!is_output && !sample.is_excerpt()) texts.push_back(sample.text);
  }
  return texts;
}

void Page::check_none_left() const {
  CAPTURE(left());
  CHECK(left().empty());
}

Shell::Shell() {
  const char* const inherited = std::getenv("PATH");
  env = {{"PATH", std::filesystem::path{ONCEWARD_PROGRAM}.parent_path().string() + ":" +
                      (inherited == nullptr ? "/usr/bin" : inherited)},
         {"SOURCE", source_root},
         {"no_proxy", "*"},
         {"ONCEWARD_DB", std::nullopt}};
}

Finished Shell::run(const std::string& script) const {
  // A script may compile the library.
  return Process{{"bash", "-eo", "pipefail", "-c", script}, {.env = env, .directory = path()}}.wait(
      std::chrono::minutes{9});
}

std::string Shell::succeed(const std::string& script) const {
  const Finished finished = run(script);
  if (finished.status != 0) {
    throw std::runtime_error{script + "\nended with " + std::to_string(finished.status) + ":\n" +
                             finished.out + finished.err};
  }
  return finished.out;
}

}  // namespace onceward::test
