#include "runtime/store/schema/blueprint.hpp"

#include <algorithm>
#include <sstream>
#include <utility>

namespace onceward::detail {
namespace {

using PartKind = Part::Kind;

bool mentions(std::string_view sql, std::string_view words) {
  return sql.find(words) != std::string_view::npos;
}

std::vector<std::string> statements_in(std::string_view script) {
  std::vector<std::string> statements;
  std::string statement;
  bool in_function = false;
  bool in_trigger = false;
  std::istringstream lines{std::string{script}};
  for (std::string line; std::getline(lines >> std::ws, line);) {
    if (line.starts_with("--")) continue;
    statement += (statement.empty() ? "" : "\n") + line;
    if (mentions(line, "$$")) in_function = !in_function;
    if (!in_function) in_trigger = line == "BEGIN" || (in_trigger && line != "END;");
    if (!in_function && !in_trigger && line.ends_with(';')) {
      statements.push_back(std::exchange(statement, {}));
    }
  }
  return statements;
}

/// The first words of a statement, but for those that only say what to do about an earlier part.
std::vector<std::string> first_words(const std::string& sql) {
  constexpr std::size_t enough_bytes = 400;
  std::string start = sql.substr(0, enough_bytes);
  std::ranges::replace_if(start, [](char c) { return c == '(' || c == ',' || c == ';'; }, ' ');
  std::vector<std::string> words;
  std::istringstream stream{start};
  for (std::string word; stream >> word;) {
    if (!mentions(" OR REPLACE IF NOT EXISTS ", ' ' + word + ' ')) words.push_back(word);
  }
  return words;
}

/// The items of the first list in brackets.
std::vector<std::string> items_in_brackets(std::string_view sql) {
  std::vector<std::string> items(1);
  int depth = 0;
  for (const char c : sql.substr(sql.find('(') + 1)) {
    depth += static_cast<int>(c == '(') - static_cast<int>(c == ')');
    if (depth < 0) break;
    if (c == ',' && depth == 0) {
      items.emplace_back();
    } else if (!items.back().empty() || (c != ' ' && c != '\n')) {
      items.back() += c;
    }
  }
  return items;
}

std::string between(const std::string& sql, std::string_view before, std::string_view after) {
  const std::size_t start = sql.find(before) + before.size();
  return sql.substr(start, sql.rfind(after) - start);
}

}  // namespace

Blueprint::Blueprint(std::string_view script) {
  for (const std::string& statement : statements_in(script)) read(statement);
  // A trigger needs its function, which a later migration may have replaced.
  const auto is_trigger = [](const Part& part) { return part.kind == PartKind::trigger; };
  std::vector<Part> triggers;
  std::ranges::copy_if(parts_, std::back_inserter(triggers), is_trigger);
  std::erase_if(parts_, is_trigger);
  std::ranges::move(triggers, std::back_inserter(parts_));
}

std::vector<std::string> Blueprint::names(Part::Kind kind) const {
  std::vector<std::string> names;
  for (const Part& part : parts_) {
    if (part.kind == kind) names.push_back(kind == PartKind::table ? part.table : part.name);
  }
  return names;
}

void Blueprint::read(const std::string& statement) {
  const std::vector<std::string> words = first_words(statement);
  if (words.at(0) == "CREATE") {
    create(words, statement);
  } else if (words[0] == "DROP") {
    for (auto name = words.begin() + 2; name != words.end() && *name != "ON"; ++name) drop(*name);
  } else if (statement.starts_with("ALTER TABLE") && mentions(statement, "ADD COLUMN ")) {
    add_column(words.at(2), between(statement, "ADD COLUMN ", ";"));
  } else if (statement.starts_with("ALTER TYPE")) {
    std::ranges::find(parts_, words.at(2), &Part::name)->statement += '\n' + statement;
  } else if (statement.starts_with("INSERT INTO outbox_migrations")) {
    records_ += statement + '\n';
  }
}

void Blueprint::create(const std::vector<std::string>& words, const std::string& statement) {
  const std::string& what = words.at(1);
  const std::string& name = words.at(2);
  drop(name);
  if (what == "TABLE") {
    parts_.push_back({.kind = PartKind::table, .table = name, .statement = statement});
    if (words.at(3) != "AS") add_columns(name, statement);
    return;
  }
  Part part{.kind = PartKind::type, .name = name, .statement = statement};
  if (what == "INDEX" || what == "TRIGGER") {
    part.kind = what == "INDEX" ? PartKind::index : PartKind::trigger;
    part.table = *std::next(std::ranges::find(words, "ON"));
    part.definition = statement;
  } else if (what != "TYPE") {
    part.kind = PartKind::function;
    part.definition = between(statement, "$$", "$$");
    part.statement = "CREATE OR REPLACE " + statement.substr(statement.find(what));
  }
  parts_.push_back(std::move(part));
}

void Blueprint::add_columns(const std::string& table, const std::string& statement) {
  for (const std::string& item : items_in_brackets(statement)) {
    if (item.starts_with("PRIMARY KEY")) {
      parts_.push_back({.kind = PartKind::primary_key,
                        .table = table,
                        .definition = between(item, "(", ")"),
                        .statement = item});
    } else if (!item.starts_with("CONSTRAINT")) {
      add_column(table, item);
    }
  }
}

void Blueprint::add_column(const std::string& table, const std::string& definition) {
  const std::vector<std::string> words = first_words(definition);
  const bool is_key = mentions(definition, "PRIMARY KEY");
  parts_.push_back(
      {.kind = PartKind::column,
       .table = table,
       .name = words.at(0),
       .definition = words.at(1) + (mentions(definition, "COLLATE") ? R"( COLLATE "C")" : ""),
       .not_null = is_key || mentions(definition, "NOT NULL") || mentions(definition, "IDENTITY"),
       .has_default = mentions(definition, "DEFAULT"),
       .statement = definition});
  if (!is_key) return;
  parts_.push_back({.kind = PartKind::primary_key,
                    .table = table,
                    .definition = words[0],
                    .statement = "PRIMARY KEY (" + words[0] + ")"});
}

void Blueprint::drop(std::string_view name) {
  std::erase_if(parts_, [&](const Part& part) {
    return part.table == name || (part.kind != PartKind::column && part.name == name);
  });
}

std::vector<Part> indexes_to_build_first(std::string_view migration) {
  std::vector<Part> indexes;
  for (const std::string& statement : statements_in(migration)) {
    if (statement.starts_with("CREATE INDEX IF NOT EXISTS ")) {
      indexes.push_back(Blueprint{statement}.parts().at(0));
    }
  }
  return indexes;
}

}  // namespace onceward::detail
