#include "runtime/store/cleanup.hpp"

#include <spdlog/fmt/fmt.h>
#include <spdlog/fmt/ranges.h>

#include <algorithm>
#include <onceward/wording.hpp>
#include <span>

#include "runtime/store/backend.hpp"

namespace onceward::detail {

std::int64_t CleanupPass::sweep(std::string_view table, TableWalk& walk) {
  std::int64_t deleted = 0;
  try {
    std::vector<RowStretch> refused;
    while (!stop_.stop_requested() && !walk.at_end()) {
      env_->reach(Failpoint::before_cleanup);
      if (const std::optional<RowStretch> batch = walk.advance()) {
        const std::optional<std::int64_t> gone = try_delete(walk, *batch);
        if (!gone) refused.push_back(*batch);
        deleted += gone.value_or(0);
      }
      env_->reach(Failpoint::after_cleanup);
    }
    delete_around_refusals(table, walk, std::move(refused), deleted);
  } catch (const StoreError&) {
    if (!first_failure_) first_failure_ = std::current_exception();
  }
  deleted_ += deleted;
  return deleted;
}

// The last rows come first. What earlier passes had to leave gathers at a table's start, where it
// would use up the statements before any newer row was reached.
void CleanupPass::delete_around_refusals(std::string_view table, TableWalk& walk,
                                         std::vector<RowStretch> refused, std::int64_t& deleted) {
  using Rows = std::span<const RowPlace>;
  std::int64_t allowance = spare_statements_;
  std::int64_t left = 0;
  for (; !refused.empty() && !stop_.stop_requested(); refused.pop_back()) {
    const std::vector<RowPlace> places = walk.expired_in(refused.back());
    for (std::vector<Rows> parts{places}; !parts.empty();) {
      const Rows rows = parts.back();
      parts.pop_back();
      if (rows.size() <= 1 || allowance < 2 || stop_.stop_requested()) {
        left += std::ssize(rows);
        continue;
      }
      for (const Rows half : {rows.first(rows.size() / 2), rows.subspan(rows.size() / 2)}) {
        const std::optional<std::int64_t> gone = try_delete(walk, {half.front(), half.back()});
        if (!gone) parts.push_back(half);
        deleted += gone.value_or(0);
        allowance = std::min(allowance + gone.value_or(0) - 1, spare_statements_);
      }
    }
  }
  if (left > 0) left_.push_back(fmt::format("{} in {}", counted(left, "expired row"), table));
}

std::optional<std::int64_t> CleanupPass::try_delete(TableWalk& walk, RowStretch stretch) {
  try {
    return walk.delete_expired(stretch);
  } catch (const StoreError& error) {
    if (is_transient(error)) throw;
    if (first_refusal_.empty()) first_refusal_ = error.what();
    return std::nullopt;
  }
}

void CleanupPass::finish() const {
  if (first_failure_) std::rethrow_exception(first_failure_);
  if (left_.empty() || stop_.stop_requested()) return;
  throw StoreError{
      fmt::format("cleanup deleted {}, but had to leave {}; change the foreign key, trigger or "
                  "grant that keeps them: {}",
                  counted(deleted_, "row"), fmt::join(left_, " and "), first_refusal_)};
}

}  // namespace onceward::detail
