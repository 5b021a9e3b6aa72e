// `[[source]]`

#include <algorithm>
#include <set>

#include "apps/onceward/config/tables.hpp"

namespace onceward::cli {
namespace {

const SourceType& read_source_type(const Section& section) {
  section.require("type", R"("kafka")");
  const Placed<std::string> given = section.text("type").value();
  check_built(given);
  Keys names;
  for (const Broker& broker : brokers()) names.push_back(broker.source.name);
  if (section.has("secret_env")) {
    throw InvalidInput{
        given.place +
        "a [[source]] reads a broker; for a sender of webhooks, write [[inbox.source]]"};
  }
  return brokers()[choose<std::size_t>(given, names, "source type")].source;
}

}  // namespace

std::vector<PrepareSource> read_sources(const Section& top) {
  std::vector<PrepareSource> sources;
  std::vector<std::string> names;
  std::set<std::pair<std::string, std::string>> taken;
  for (const Section& untitled : top.tables("source")) {
    const auto name = untitled.text("name");
    const Section section = name ? untitled.titled("source " + in_quotes(name->value)) : untitled;
    const SourceType& type = read_source_type(section);
    Keys keys = type.keys;
    keys.insert(keys.end(), {"name", "type"});
    section.allow(keys);
    section.require("name", R"("shop")");
    located(name->place, [&] { broker::validate_source_name(name->value); });
    if (std::ranges::count(names, name->value) > 0) {
      throw InvalidInput{name->place + "there is already a source " + in_quotes(name->value) +
                         "; give each its own name"};
    }
    names.push_back(name->value);
    SourceTable table = type.read(section, name->value);
    for (const std::string& part : table.reads) {
      if (taken.emplace(table.server, part).second) continue;
      throw InvalidInput{name->place + "another source reads " + part +
                         ", so each would get only some of the messages; give each its own"};
    }
    sources.push_back(std::move(table.prepare));
  }
  return sources;
}

}  // namespace onceward::cli
