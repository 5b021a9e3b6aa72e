#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/env.hpp"

namespace onceward::detail {

/// A batch takes no further row once its rows have this many bytes.
inline constexpr std::int64_t cleanup_batch_bytes = std::int64_t{16} << 20U;

/// Where a row lies in its table. The store chooses the numbers.
using RowPlace = std::int64_t;

/// The places from `first` to `last`, with both.
struct RowStretch {
  RowPlace first = 0;
  RowPlace last = 0;
};

/// One walk over a table's expired rows. Calls throw `StoreError` or its kinds.
class TableWalk {
 public:
  TableWalk() = default;
  TableWalk(const TableWalk&) = delete;
  TableWalk& operator=(const TableWalk&) = delete;
  virtual ~TableWalk() = default;

  [[nodiscard]] virtual bool at_end() = 0;
  /// Goes on by a bounded step, and gives the batch of expired rows that it met, if any.
  virtual std::optional<RowStretch> advance() = 0;

  /// These two take a batch, or a part of one. The places are in order.
  virtual std::vector<RowPlace> expired_in(RowStretch stretch) = 0;
  /// All or none. Says how many rows it deleted.
  virtual std::int64_t delete_expired(RowStretch stretch) = 0;
};

/// One retention pass. What goes wrong with a row or a table leaves the others to be cleaned.
class CleanupPass {
 public:
  /// A batch that the database refuses is halved until the rows at fault are found. That ends
  /// for a table when a series of statements outnumbers the rows that it deletes by
  /// `spare_statements`.
  CleanupPass(const Env& env, std::stop_token stop, std::int64_t spare_statements)
      : env_{&env}, stop_{std::move(stop)}, spare_statements_{spare_statements} {}

  /// Says how many rows it deleted.
  std::int64_t sweep(std::string_view table, TableWalk& walk);

  /// Throws the first error that ended a sweep, or else a `StoreError` that tells of the rows which
  /// the database refused to delete.
  void finish() const;

 private:
  void delete_around_refusals(std::string_view table, TableWalk& walk,
                              std::vector<RowStretch> refused, std::int64_t& deleted);
  /// Gives none if the database refuses.
  std::optional<std::int64_t> try_delete(TableWalk& walk, RowStretch stretch);

  const Env* env_;
  std::stop_token stop_;
  std::int64_t spare_statements_;
  std::int64_t deleted_ = 0;
  std::vector<std::string> left_;  ///< For each table that has such rows, how many.
  std::string first_refusal_;
  std::exception_ptr first_failure_;
};

}  // namespace onceward::detail
