#include "stores/postgres/connection/pipeline.hpp"

#include <libpq-fe.h>

#include <memory>
#include <utility>

namespace onceward::postgres {
namespace {

// The server's limit on an idle transaction holds only after a Sync. So the statements go in
// stretches that end with one, and that libpq writes in one piece. A worker that freezes then loses
// its locks in time.
constexpr std::size_t stretch_bytes = 8000;
constexpr std::size_t stretches_under_way = 4;

/// What libpq sends for it, or a little more.
std::size_t bytes_to_send(const detail::UserSql& statement, bool parses) {
  std::size_t bytes = 64 + (parses ? statement.sql->size() : 0);
  for (const auto& value : statement.values) bytes += 4 + (value ? value->size() : 0);
  return bytes;
}

class Pipeline {
 public:
  explicit Pipeline(PooledConnection& pooled) : pooled_{&pooled}, handle_{pooled.handle()} {
    check(PQenterPipelineMode(handle_));
  }
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  ~Pipeline() {
    if (PQexitPipelineMode(handle_) == 0) pooled_->cut();
  }

  void send(const PipedStatement& piped) {
    const detail::UserSql& statement = *piped.sql;
    const bool parses =
        *piped.name == '\0' && std::exchange(parsed_, statement.sql) != statement.sql;
    const std::size_t bytes = bytes_to_send(statement, parses);
    if (unsynced_bytes_ > 0 && unsynced_bytes_ + bytes > stretch_bytes) sync();
    unsynced_bytes_ += bytes;
    values_.clear();
    for (const auto& value : statement.values) values_.push_back(value ? value->c_str() : nullptr);
    const auto count = static_cast<int>(values_.size());
    check(parses ? PQsendQueryParams(handle_, statement.sql->c_str(), count, nullptr,
                                     values_.data(), nullptr, nullptr, 0)
                 : PQsendQueryPrepared(handle_, piped.name, count, values_.data(), nullptr, nullptr,
                                       0));
  }

  [[nodiscard]] bool has_failed() const { return error_.has_value(); }

  void finish() {
    sync();
    while (under_way_ > 0) read_stretch();
    if (error_) throw StoreError{*error_};
  }

 private:
  void check(int succeeded) const {
    if (succeeded == 0) throw Unavailable{"the connection to PostgreSQL was lost"};
  }

  void sync() {
    check(PQpipelineSync(handle_));
    unsynced_bytes_ = 0;
    if (++under_way_ > stretches_under_way) read_stretch();
  }

  void read_stretch() {
    for (ExecStatusType status{}; status != PGRES_PIPELINE_SYNC;) {
      const std::unique_ptr<PGresult, decltype(&PQclear)> result{PQgetResult(handle_), PQclear};
      check(PQstatus(handle_) == CONNECTION_OK ? 1 : 0);
      // Null ends each statement's results.
      if (!result) continue;
      status = PQresultStatus(result.get());
      if (status == PGRES_COPY_IN || status == PGRES_COPY_OUT) {
        throw StoreError{"COPY cannot run in a batch"};
      }
      if (status == PGRES_FATAL_ERROR && !error_) note_error(*result);
    }
    --under_way_;
  }

  void note_error(const PGresult& result) {
    error_ = first_line(std::runtime_error{PQresultErrorMessage(&result)});
    const char* const state = PQresultErrorField(&result, PG_DIAG_SQLSTATE);
    if (state != nullptr && state == deallocated_state) pooled_->retire();
  }

  PooledConnection* pooled_;
  PGconn* handle_;
  const std::string* parsed_ = nullptr;  ///< The text of the server's unnamed statement.
  std::vector<const char*> values_;
  std::size_t unsynced_bytes_ = 0;
  std::size_t under_way_ = 0;
  std::optional<std::string> error_;
};

}  // namespace

void run_in_pipeline(PooledConnection& pooled, std::span<const PipedStatement> statements) {
  Pipeline pipeline{pooled};
  for (const PipedStatement& statement : statements) {
    if (pipeline.has_failed()) break;
    pipeline.send(statement);
  }
  pipeline.finish();
}

}  // namespace onceward::postgres
