#include "tests/sim/machine/trace.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

namespace onceward::sim {

std::uint64_t hash_text(std::uint64_t hash, std::string_view text) {
  for (const char each : text) hash = (hash ^ static_cast<unsigned char>(each)) * 0x100000001b3U;
  return hash;
}

void Trace::add(std::string_view text, bool headline) {
  const auto time = std::chrono::floor<std::chrono::microseconds>(scheduler_->now() - began_);
  lines_.push_back({fmt::format("{:3}.{:06} {:<10} {} ", time.count() / 1'000'000,
                                time.count() % 1'000'000, scheduler_->process().name, text),
                    headline});
  hash_ = hash_text(hash_, lines_.back().text);
}

void Trace::fault(std::string_view what) {
  ++faults_;
  headline(fmt::format("FAULT: {}", what));
}

void Trace::fail(std::string_view why, const std::vector<std::string>& words) const {
  print(words);
  fmt::print("FAILED in {}: {}\n", scheduler_->process().name, why);
  std::fflush(stdout);
  std::_Exit(EXIT_FAILURE);
}

void Trace::print(const std::vector<std::string>& words) const {
  constexpr std::size_t last_lines = 30;
  for (std::size_t at = 0; at < lines_.size(); ++at) {
    const auto& [text, headline] = lines_[at];
    const auto mentions = [&line = text](const std::string& word) {
      return line.find(word + ' ') != std::string::npos;
    };
    if (whole_ || headline || at + last_lines >= lines_.size() ||
        std::ranges::any_of(words, mentions)) {
      fmt::print("{}\n", text);
    }
  }
  std::fflush(stdout);
}

}  // namespace onceward::sim
