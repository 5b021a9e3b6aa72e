#pragma once

#include <toml++/toml.h>

#include <algorithm>
#include <functional>
#include <map>
#include <onceward/limits.hpp>
#include <onceward/time.hpp>
#include <onceward/wording.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "apps/onceward/config/placed.hpp"

namespace onceward::cli {

using Keys = std::vector<std::string_view>;

/// One table of a TOML file. A reader gives nothing for an absent key, and throws `InvalidInput`,
/// naming the line, for a value of another kind.
class Section {
 public:
  /// `title` is what messages call the table. It is empty for the top of the file. Without a
  /// `file`, they name no line.
  Section(const toml::table& table, std::string file, std::string title);

  [[nodiscard]] Section titled(std::string title) const;

  /// Refuses the first key that is not one of `known`.
  void allow(const Keys& known) const;
  /// Refuses the table unless it has `key`, and suggests `key = example`.
  void require(std::string_view key, std::string_view example) const;

  [[nodiscard]] bool has(std::string_view key) const { return table_->contains(key); }
  [[nodiscard]] std::optional<Placed<std::string>> text(std::string_view key) const;
  /// The text of `key`, or nothing if the table has `KEY_env` in its place. It must have one of
  /// them.
  [[nodiscard]] std::optional<Placed<std::string>> text_or_variable(const std::string& key,
                                                                    std::string_view example) const;
  enum class Empty : std::uint8_t { refused, allowed };
  /// One string, or a list of them.
  [[nodiscard]] std::vector<Placed<std::string>> texts(std::string_view key,
                                                       Empty empty = Empty::refused) const;
  /// A table of strings, whole numbers and flags, as text. A name may have dots, with or without
  /// quotes.
  [[nodiscard]] std::map<std::string, Placed<std::string>> entries(std::string_view key) const;
  [[nodiscard]] std::optional<bool> flag(std::string_view key) const;
  [[nodiscard]] std::optional<Duration> duration(std::string_view key) const;
  [[nodiscard]] std::optional<Rate> rate(std::string_view key) const;
  /// A whole number from 1.
  [[nodiscard]] std::optional<int> count(std::string_view key) const;
  /// The same, for a limit on handlers.
  [[nodiscard]] std::optional<int> handlers(std::string_view key) const;
  /// The same, or "unlimited".
  [[nodiscard]] std::optional<int> limit(std::string_view key) const;
  [[nodiscard]] std::optional<Section> table(std::string_view key) const;
  [[nodiscard]] std::vector<Section> tables(std::string_view key) const;

  /// Runs a check of the library's, and puts what it throws at the line of the key that it names.
  void check(const std::function<void()>& validate) const;

  /// `file:line: ` of `key`, or of the table if it has no such key.
  [[nodiscard]] std::string place(std::string_view key = {}) const;

 private:
  [[nodiscard]] std::string place(const toml::node& node) const;
  [[nodiscard]] std::string named(std::string_view key) const;
  [[nodiscard]] int read_count(std::string_view key, std::string_view expected) const;
  [[noreturn]] void expect(std::string_view key, std::string_view expected) const;

  const toml::table* table_;
  std::string file_;
  std::string title_;
};

/// The member of an enum that `given` names. `names` are in the enum's order.
template <class Choice>
Choice choose(const Placed<std::string>& given, std::span<const std::string_view> names,
              const std::string& what) {
  const auto found = std::ranges::find(names, given.value);
  if (found != names.end()) return static_cast<Choice>(found - names.begin());
  throw InvalidInput{given.place + "unknown " + what + " " + in_quotes(given.value) + "; " +
                     suggestion(given.value, names)};
}

}  // namespace onceward::cli
