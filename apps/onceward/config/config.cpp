#include "apps/onceward/config/config.hpp"

#include <onceward/validate.hpp>

#include "apps/onceward/config/tables.hpp"
#include "apps/onceward/config/toml_slips.hpp"
#include "apps/onceward/import/input.hpp"

namespace onceward::cli {
namespace {

constexpr std::size_t most_file_bytes = std::size_t{1024} * 1024;

void read_retention(const Section& section, Config& config) {
  section.allow({"processed", "receipts", "keep", "interval"});
  config.retention = {{section.duration("processed"), section.duration("receipts")},
                      section.place(section.has("receipts") ? "receipts" : "processed")};
  if (section.has("keep")) {
    std::vector<std::string>& keep = config.retention.value.keep.emplace();
    for (const Placed<std::string>& tag : section.texts("keep", Section::Empty::allowed)) {
      located(tag.place, [&] { validate_tag_pattern(tag.value); });
      keep.push_back(tag.value);
    }
  }
  Duration& interval = config.relay.cleanup_interval;
  interval = section.duration("interval").value_or(interval);
  section.check([&] { validate(config.relay); });
}

LogConfig read_log(const Section& section) {
  section.allow({"format", "level"});
  LogConfig log;
  if (const auto format = section.text("format")) {
    log.format = choose<LogConfig::Format>(*format, Keys{"text", "json"}, "log format");
  }
  if (const auto level = section.text("level")) {
    log.level = choose<LogLevel>(*level, Keys{"debug", "info", "warning", "error"}, "log level");
  }
  return log;
}

void read_postgres(const Section& section, any::Options& store) {
  section.allow({"max_connections"});
  store.max_connections = section.count("max_connections");
  section.check([&] { validate(store); });
}

void read_d1(const Section& section, any::Options& store) {
  section.allow({"requests_per_window"});
  store.requests_per_window = section.count("requests_per_window");
  section.check([&] { validate(store); });
}

/// `number` counts from 1.
std::string_view line_of(std::string_view text, std::size_t number) {
  for (; number > 1; --number) text.remove_prefix(text.find('\n') + 1);
  return text.substr(0, text.find('\n'));
}

toml::table parse(Input& input) {
  const std::optional<std::string> text = input.rest(most_file_bytes);
  if (!text) throw InvalidInput{input.name() + ": a worker's file is at most 1 MiB"};
  try {
    return toml::parse(*text);
  } catch (const toml::parse_error& error) {
    const toml::source_position& at = error.source().begin;
    std::string cause{error.description()};
    if (const auto slip = slip_in(line_of(*text, at.line)))
      cause = std::string{*slip} + " (" + cause + ")";
    throw InvalidInput{input.name() + ":" + std::to_string(at.line) + ": invalid TOML at column " +
                       std::to_string(at.column) + ": " + cause};
  }
}

}  // namespace

Config read_tables(const Section& top, const RelayOptions& relay) {
  Config config{
      .db = top.text("db"),
      .schema = top.text("schema"),
      .migrate = top.flag("migrate").value_or(true) ? Migrate::automatically : Migrate::never,
      .relay = relay};
  if (const auto section = top.table("postgres")) read_postgres(*section, config.store);
  if (const auto section = top.table("d1")) read_d1(*section, config.store);
  if (const auto section = top.table("inbox")) config.inbox = read_inbox(*section);
  if (const auto section = top.table("admin")) config.admin = read_admin(*section);
  if (const auto section = top.table("log")) config.log = read_log(*section);
  if (const auto section = top.table("retention")) read_retention(*section, config);
  return config;
}

Config read_config(const std::string& path) {
  Input input{path};
  const toml::table document = parse(input);
  const Section top{document, input.name(), ""};
  top.allow({"db", "schema", "migrate", "relay", "retention", "subscriber", "source", "inbox",
             "admin", "log", "postgres", "d1"});
  const std::optional<Section> relay = top.table("relay");
  Config config = read_tables(top, relay ? read_relay(*relay) : RelayOptions{});
  config.subscribers = read_subscribers(top, config.relay);
  config.sources = read_sources(top);
  return config;
}

Config read_database_keys(const std::string& path) {
  Input input{path};
  const toml::table document = parse(input);
  const Section top{document, input.name(), ""};
  return {.db = top.text("db"), .schema = top.text("schema")};
}

}  // namespace onceward::cli
