#pragma once

#include "runtime/base/env.hpp"
#include "stores/sqlite/connection/shared_reader.hpp"
#include "stores/sqlite/connection/writer.hpp"
#include "stores/sqlite_dialect/executor.hpp"

namespace onceward::sqlite {

/// Reads on one connection, inside whatever transaction that has open.
class StatementReader final : public sqlite_dialect::Reader {
 public:
  explicit StatementReader(Statements& sql) : sql_{&sql} {}

  std::vector<sqlite_dialect::Cells> select(std::size_t columns,
                                            const sqlite_dialect::Sql& sql) override;

 private:
  Statements* sql_;
};

/// Says how many rows the last statement changed.
std::int64_t execute(Statements& sql, std::span<const sqlite_dialect::Sql> statements);

/// Reads on the store's reading connection, and writes on its writer.
class SqliteExecutor final : public sqlite_dialect::Executor {
 public:
  SqliteExecutor(SharedReader& reader, Writer& writer, const ConnectionSettings& settings)
      : reader_{&reader}, writer_{&writer}, settings_{&settings} {}

  std::vector<sqlite_dialect::Cells> select(std::size_t columns,
                                            const sqlite_dialect::Sql& sql) override;
  Timestamp now() override;
  std::int64_t write_unless(const std::stop_token& stop,
                            std::span<const sqlite_dialect::Sql> statements, Loss loss) override;
  void run_script(std::string_view script) override;
  std::vector<detail::Defect> hindrances() override { return unwritable_files(settings_->file); }
  std::optional<Duration> stays_locked(Duration time) override;
  void describe(detail::StoreFacts& facts) override;

 private:
  SharedReader* reader_;
  Writer* writer_;
  const ConnectionSettings* settings_;
};

}  // namespace onceward::sqlite
