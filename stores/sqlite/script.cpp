#include <spdlog/fmt/fmt.h>

#include <onceward/sqlite.hpp>

#include "stores/sqlite/outbox.hpp"

namespace onceward::sqlite {
namespace {

constexpr std::string_view create_slice = R"(CREATE TABLE {0}_receipts (
  consumer TEXT NOT NULL,
  event_id TEXT NOT NULL,
  created_at INTEGER NOT NULL,
  PRIMARY KEY (consumer, event_id)
);
INSERT OR IGNORE INTO outbox_slices (name) VALUES ('{0}');
)";

}  // namespace

std::string slice_sql(std::string_view slice) { return fmt::format(create_slice, slice); }

std::string migration_sql(int from, const std::vector<std::string>& slices) {
  return detail::migration_script(migrations(), from, slices, slice_sql);
}

}  // namespace onceward::sqlite
