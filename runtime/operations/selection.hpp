#pragma once

#include <functional>
#include <onceward/operations.hpp>
#include <string_view>
#include <vector>

#include "runtime/store/backend.hpp"
#include "runtime/store/operations_backend.hpp"

namespace onceward::detail {

/// The most rows that one transaction of a repair writes.
inline constexpr std::size_t rows_per_batch = 1000;

Backend& backend_of(const AnyStore& store);
OperationsBackend& operations_of(const AnyStore& store);

/// Checks the filter and fixes its times. It leaves `filter.cause` to the caller.
/// Throws `InvalidInput`, and `NotFound` for a subscriber with no subscription and no row.
Selection select(OperationsBackend& backend, const Filter& filter, Selection::Rows rows);

/// Throws `NotFound` unless a retained event has each of the ids.
void require_events(OperationsBackend& backend, const EventIds& ids);

/// These throw `InvalidInput`. A cursor is a number, `_` and more.
void check_page_limit(std::size_t limit);
std::pair<std::int64_t, std::string_view> split_cursor(std::string_view cursor);
[[noreturn]] void refuse_cursor(std::string_view cursor);

[[noreturn]] void refuse_unknown_event(const EventId& id);
[[noreturn]] void refuse_unknown_subscriber(OperationsBackend& backend, std::string_view name);
/// Says so, and lists the subscribers that there are.
std::string describe_unknown_subscriber(OperationsBackend& backend, std::string_view name);

/// Passes the rows to `visit`, reading `window.rows` at a time, until it returns false.
/// No row comes twice, whatever happens to the rows meanwhile.
void walk(OperationsBackend& backend, const Selection& selection, Window window,
          const std::function<bool(StoredRow&)>& visit);

/// For a walk from the oldest row to the newest.
inline constexpr Window all_rows{.rows = 10'000, .error_characters = cause_characters};

}  // namespace onceward::detail
