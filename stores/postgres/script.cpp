#include <spdlog/fmt/fmt.h>

#include <onceward/postgres_store.hpp>

#include "stores/postgres/connection/pqxx/values.hpp"
#include "stores/postgres/outbox.hpp"

namespace onceward::postgres {
namespace {

// The INSERT comes first. If another has made the slice since the transaction's snapshot, that is
// then a serialization failure, which is retried.
constexpr std::string_view create_slice =
    R"(INSERT INTO {0}outbox_slices (name) VALUES ('{1}') ON CONFLICT DO NOTHING;
CREATE TABLE {0}{1}_receipts (
  consumer text COLLATE "C" NOT NULL,
  event_id text COLLATE "C" NOT NULL,
  created_at bigint NOT NULL,
  PRIMARY KEY (consumer, event_id)
);
)";

// {0} the schema's name, as an expression; {1} the script.
constexpr std::string_view in_schema =
    R"(-- The functions keep the search_path that they are created under.
SELECT set_config('onceward.search_path', current_setting('search_path'), false);
SELECT set_config('search_path', quote_ident({0}) || ', pg_temp', false);

{1}
SELECT set_config('search_path', current_setting('onceward.search_path'), false);
)";

}  // namespace

std::string slice_sql(std::string_view slice, std::string_view qualifier) {
  return fmt::format(create_slice, qualifier, slice);
}

std::string migration_sql(int from, const std::vector<std::string>& slices,
                          const std::string& schema) {
  check_schema_name(schema);
  const std::string script = detail::migration_script(
      migrations(), from, slices, [](std::string_view slice) { return slice_sql(slice, ""); });
  if (script.empty()) return {};
  const bool creates = from == 0 && !schema.empty();
  return (creates ? fmt::format("CREATE SCHEMA IF NOT EXISTS {};\n", identifier(schema)) : "") +
         fmt::format(in_schema, schema.empty() ? "current_schema()" : literal(schema), script);
}

}  // namespace onceward::postgres
