#pragma once

#include <stop_token>
#include <vector>

#include "runtime/store/backend.hpp"
#include "stores/sqlite_dialect/executor.hpp"

namespace onceward::sqlite_dialect {

detail::RetentionSettings read_retention(Reader& reader);

/// The same, with only the slices that have a table.
detail::RetentionSettings read_retained(Reader& reader);

/// The statements that store the settings.
std::vector<Sql> write_retention(const detail::RetentionSettings& settings);

struct CleanupBounds {
  int batch_rows = 0;        ///< The most that one write looks at.
  int spare_statements = 0;  ///< As `CleanupPass` takes them.
};

/// One retention pass.
Cleaned clean(Executor& executor, CleanupBounds bounds, const detail::Env& env,
              const std::stop_token& stop);

}  // namespace onceward::sqlite_dialect
