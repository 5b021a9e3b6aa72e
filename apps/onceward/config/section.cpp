#include "apps/onceward/config/section.hpp"

#include <algorithm>
#include <cstdint>
#include <onceward/error.hpp>
#include <onceward/wording.hpp>
#include <utility>

namespace onceward::cli {

Section::Section(const toml::table& table, std::string file, std::string title)
    : table_{&table}, file_{std::move(file)}, title_{std::move(title)} {}

Section Section::titled(std::string title) const { return {*table_, file_, std::move(title)}; }

void Section::allow(const Keys& known) const {
  const toml::key* first = nullptr;
  for (const auto& [key, value] : *table_) {
    if (std::ranges::find(known, key.str()) != known.end()) continue;
    if (first == nullptr || key.source().begin < first->source().begin) first = &key;
  }
  if (first == nullptr) return;
  const std::string variable_key = std::string{first->str()} + "_env";
  throw InvalidInput{
      place(first->str()) + "unknown key " + named(first->str()) + "; " +
      (std::ranges::count(known, variable_key) > 0
           ? "put the value in an environment variable, and name that in " + in_quotes(variable_key)
           : suggestion(first->str(), known))};
}

void Section::require(std::string_view key, std::string_view example) const {
  if (has(key)) return;
  throw InvalidInput{place() + title_ + " has no " + in_quotes(key) + "; add a line such as " +
                     std::string{key} + " = " + std::string{example}};
}

std::optional<Placed<std::string>> Section::text(std::string_view key) const {
  if (!has(key)) return std::nullopt;
  const auto* text = table_->get_as<std::string>(key);
  if (text == nullptr) expect(key, "a string in quotes");
  if (text->get().find('\0') != std::string::npos) expect(key, "a string with no NUL character");
  return Placed<std::string>{text->get(), place(key)};
}

std::vector<Placed<std::string>> Section::texts(std::string_view key, Empty empty) const {
  if (!has(key)) return {};
  if (table_->get(key)->is_string()) return {text(key).value()};
  const toml::array* list = table_->get_as<toml::array>(key);
  if (list != nullptr && list->empty() && empty == Empty::allowed) return {};
  if (list == nullptr || !list->is_homogeneous(toml::node_type::string)) {
    expect(key, "a string, or a list of one or more strings");
  }
  std::vector<Placed<std::string>> texts;
  for (const toml::node& item : *list) texts.push_back({item.as_string()->get(), place(item)});
  return texts;
}

std::optional<Placed<std::string>> Section::text_or_variable(const std::string& key,
                                                             std::string_view example) const {
  const std::string variable_key = key + "_env";
  if (!has(variable_key)) require(key, example);
  if (has(variable_key) && has(key)) {
    throw InvalidInput{place(variable_key) + "give " + in_quotes(key) + " or " +
                       in_quotes(variable_key) + ", and not both"};
  }
  return text(key);
}

std::map<std::string, Placed<std::string>> Section::entries(std::string_view key) const {
  if (!has(key)) return {};
  const toml::table* table = table_->get_as<toml::table>(key);
  if (table == nullptr) expect(key, R"(a table, such as { "name" = "value" })");
  const Section inner{*table, file_, in_quotes(key)};
  std::map<std::string, Placed<std::string>> found;
  for (const auto& [part, value] : *table) {
    const std::string name{part.str()};
    if (value.is_table()) {
      for (auto& [rest, entry] : inner.entries(name)) found[name + '.' + rest] = std::move(entry);
    } else if (const auto* number = value.as_integer()) {
      found[name] = {std::to_string(number->get()), place(value)};
    } else if (const auto* yes = value.as_boolean()) {
      found[name] = {yes->get() ? "true" : "false", place(value)};
    } else {
      found[name] = inner.text(name).value();
    }
  }
  return found;
}

std::optional<bool> Section::flag(std::string_view key) const {
  if (!has(key)) return std::nullopt;
  const auto* flag = table_->get_as<bool>(key);
  if (flag == nullptr) expect(key, "true or false, without quotes");
  return flag->get();
}

std::optional<Duration> Section::duration(std::string_view key) const {
  if (!has(key)) return std::nullopt;
  const auto* text = table_->get_as<std::string>(key);
  if (text == nullptr) expect(key, R"(a number and a unit in quotes, such as "30s")");
  return located(place(key) + named(key) + ": ", [&] { return parse_duration(text->get()); });
}

std::optional<Rate> Section::rate(std::string_view key) const {
  if (!has(key)) return std::nullopt;
  const auto* text = table_->get_as<std::string>(key);
  if (text == nullptr) expect(key, R"(a count and a duration in quotes, such as "5/1s")");
  return located(place(key) + named(key) + ": ", [&] { return parse_rate(text->get()); });
}

std::optional<int> Section::count(std::string_view key) const {
  if (!has(key)) return std::nullopt;
  return read_count(key, "without quotes, such as 20");
}

std::optional<int> Section::handlers(std::string_view key) const {
  if (!has(key)) return std::nullopt;
  return read_count(key, "without quotes, such as 8. To let nothing run, use `onceward pause`");
}

std::optional<int> Section::limit(std::string_view key) const {
  if (!has(key)) return std::nullopt;
  const auto* word = table_->get_as<std::string>(key);
  if (word != nullptr && word->get() == "unlimited") return unlimited;
  return read_count(key, R"(without quotes, or "unlimited")");
}

std::optional<Section> Section::table(std::string_view key) const {
  if (!has(key)) return std::nullopt;
  const std::string title = "[" + std::string{key} + "]";
  const toml::table* table = table_->get_as<toml::table>(key);
  if (table == nullptr) expect(key, "one table, under the heading " + title);
  return Section{*table, file_, title};
}

std::vector<Section> Section::tables(std::string_view key) const {
  if (!has(key)) return {};
  const std::string title = "[[" + std::string{key} + "]]";
  const toml::array* list = table_->get_as<toml::array>(key);
  if (list == nullptr || !(list->empty() || list->is_array_of_tables())) {
    expect(key, "a list of tables, each under the heading " + title);
  }
  std::vector<Section> sections;
  for (const toml::node& item : *list) sections.emplace_back(*item.as_table(), file_, title);
  return sections;
}

void Section::check(const std::function<void()>& validate) const {
  try {
    validate();
  } catch (const InvalidInput& error) {
    const std::string message = error.what();
    std::string_view first_named;
    std::size_t earliest = std::string::npos;
    for (const auto& [key, value] : *table_) {
      if (const std::size_t at = message.find(key.str()); at < earliest) {
        earliest = at;
        first_named = key.str();
      }
    }
    throw InvalidInput{place(first_named) + "in " + title_ + ", " + message};
  }
}

std::string Section::place(std::string_view key) const {
  const toml::node* value = table_->get(key);
  return place(value != nullptr ? *value : *table_);
}

std::string Section::place(const toml::node& node) const {
  if (file_.empty()) return {};
  return file_ + ":" + std::to_string(node.source().begin.line) + ": ";
}

std::string Section::named(std::string_view key) const {
  return title_.empty() ? in_quotes(key) : in_quotes(key) + " in " + title_;
}

int Section::read_count(std::string_view key, std::string_view expected) const {
  const auto* number = table_->get_as<std::int64_t>(key);
  if (number == nullptr || number->get() < 1 || !std::in_range<int>(number->get())) {
    expect(key, "a whole number from 1, " + std::string{expected});
  }
  return static_cast<int>(number->get());
}

void Section::expect(std::string_view key, std::string_view expected) const {
  throw InvalidInput{place(key) + named(key) + " must be " + std::string{expected}};
}

}  // namespace onceward::cli
