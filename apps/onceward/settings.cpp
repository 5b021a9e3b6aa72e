#include "settings.hpp"

#include <cstdlib>
#include <onceward/error.hpp>

#include "message.hpp"

namespace onceward::cli {
namespace {

Placed<std::string> choose_database(const CommonFlags& flags, const Config& config) {
  if (flags.db) return {*flags.db, "--db: "};
  const char* variable = std::getenv("ONCEWARD_DB");
  if (variable != nullptr && *variable != '\0') return {variable, "ONCEWARD_DB: "};
  return config.db.value_or(Placed<std::string>{"onceward.db"});
}

Placed<std::string> choose_schema(const CommonFlags& flags, const Config& config) {
  if (flags.schema) return {*flags.schema, "--schema: "};
  return config.schema.value_or(Placed<std::string>{});
}

}  // namespace

Settings resolve(const CommonFlags& flags) {
  Settings settings;
  if (flags.config) settings.config = read_config(*flags.config);
  const Placed<std::string> database = choose_database(flags, settings.config);
  const Placed<std::string> schema = choose_schema(flags, settings.config);
  const Engine engine = located(database.place, [&] { return engine_of(database.value); });
  if (engine != Engine::postgres && !schema.value.empty()) {
    throw InvalidInput{
        schema.place + "only PostgreSQL has schemas, and " + in_quotes(database.value) +
        (engine == Engine::d1 ? " is on D1" : " is a SQLite file") + "; leave the schema out"};
  }
  settings.address = {engine, database.value, schema.value};
  return settings;
}

}  // namespace onceward::cli
