#include "apps/onceward/config/hello.hpp"

#include <nlohmann/json.hpp>

#include "apps/onceward/config/tables.hpp"

namespace onceward::cli {
namespace {

toml::table table_of(const nlohmann::json& object);

/// Calls `add` with the value as TOML has it, unless it is null.
template <class Add>
void convert(const nlohmann::json& value, const Add& add);

toml::array array_of(const nlohmann::json& items) {
  toml::array array;
  for (const nlohmann::json& item : items) {
    convert(item, [&](auto converted) { array.push_back(std::move(converted)); });
  }
  return array;
}

template <class Add>
void convert(const nlohmann::json& value, const Add& add) {
  if (value.is_object()) add(table_of(value));
  if (value.is_array()) add(array_of(value));
  if (value.is_string()) add(value.get<std::string>());
  if (value.is_boolean()) add(value.get<bool>());
  if (value.is_number_integer()) add(value.get<std::int64_t>());
  if (value.is_number_float()) add(value.get<double>());
}

toml::table table_of(const nlohmann::json& object) {
  toml::table table;
  for (auto member = object.begin(); member != object.end(); ++member) {
    convert(*member, [&](auto converted) { table.insert(member.key(), std::move(converted)); });
  }
  return table;
}

toml::table parse_options(const std::string& text) {
  // The parser's own message would quote the text, which may hold a password.
  const auto object = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (object.is_object()) return table_of(object);
  throw InvalidInput{"the options hold a number that is too large, or half of a surrogate pair"};
}

SubscriberOptions read_handler_options(const attach::Handler& handler) {
  const toml::table table = parse_options(handler.options);
  const Section section{table, "", "subscriber " + in_quotes(handler.subscriber)};
  SubscriberOptions options =
      read_options(section, handler.subscriber, {"max_batch", "shared_commit", "identity"});
  options.max_batch = section.count("max_batch");
  if (const auto identity = section.text("identity")) options.identity = identity->value;
  return options;
}

}  // namespace

ClientSettings read_client_settings(const attach::Hello& hello) {
  const toml::table table = parse_options(hello.options);
  const Section top{table, "", "the options"};
  RelayOptions relay = read_relay(top, {"db", "schema", "migrate", "inherit_headers", "retention",
                                        "inbox", "admin", "log", "postgres", "d1"});
  for (const Placed<std::string>& name : top.texts("inherit_headers", Section::Empty::allowed)) {
    relay.inherit_headers.push_back(name.value);
  }

  ClientSettings client{{.config = read_tables(top, relay)}};
  const Config& config = client.settings.config;
  if (!config.db) {
    throw InvalidInput{R"(the options have no "db"; give a PostgreSQL URL or a SQLite path)"};
  }
  const std::string schema = config.schema ? config.schema->value : "";
  client.settings.database = {any::kind_of(config.db->value, schema), config.db->value, schema};
  for (const attach::Handler& handler : hello.handlers) {
    client.of_handlers.push_back(read_handler_options(handler));
  }
  return client;
}

}  // namespace onceward::cli
