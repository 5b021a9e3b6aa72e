#include "apps/onceward/commands/retention.hpp"

#include <filesystem>
#include <onceward/validate.hpp>
#include <onceward/wording.hpp>
#include <system_error>

#include "apps/onceward/commands/commands.hpp"
#include "apps/onceward/terminal/output.hpp"

namespace onceward::cli {
namespace {

Retention overridden(const Retention& retention, const RetentionConfig& given) {
  return {given.processed.value_or(retention.processed),
          given.receipts.value_or(retention.receipts), given.keep.value_or(retention.keep)};
}

bool is_new_file(const Database& database) {
  std::error_code ignored;
  return database.kind == any::Kind::sqlite && !std::filesystem::exists(database.address, ignored);
}

}  // namespace

void check_retention(const Settings& settings) {
  const RetentionConfig& given = settings.config.retention.value;
  if ((given.processed && given.receipts) || is_new_file(settings.database)) {
    located(settings.config.retention.place, [&] { validate(overridden(Retention{}, given)); });
  }
}

void check_retention(const AnyStore& store, const Config& config) {
  const RetentionConfig& given = config.retention.value;
  if (given.empty()) return;
  located(config.retention.place, [&] { validate(overridden(store.retention(), given)); });
}

void store_retention(AnyStore& store, const Config& config, const Log& log) {
  const RetentionConfig& given = config.retention.value;
  if (given.empty()) return;
  const Retention asked = overridden(store.retention(), given);
  located(config.retention.place, [&] { store.set_retention(asked); });
  if (asked.keep.empty() && given.keep) store.stop_keeping();
  const Retention kept = store.retention();
  if (kept == asked) return;
  log.warning("a live worker asks for a longer retention, so that one holds",
              {{"processed", kept.processed},
               {"receipts", kept.receipts},
               {"kept_tags", std::ssize(kept.keep)}});
}

void start_with_retention(AnyRelay& relay, AnyStore& store, const Config& config, const Log& log) {
  relay.start();
  try {
    store_retention(store, config, log);
  } catch (...) {
    relay.stop();
    throw;
  }
}

void run_cleanup(const Settings& settings) {
  check_retention(settings);
  any::Store store = settings.open(Migrate::never);
  const Log log;
  store_retention(store, settings.config, log);
  log.flush();
  const Cleaned cleaned = store.cleanup();
  print("deleted " + counted(cleaned.events, "processed row") + ", " +
        counted(cleaned.receipts, "receipt") + " and " +
        counted(cleaned.operations, "operation id") + "\n");
}

}  // namespace onceward::cli
