#pragma once

#include "runtime/operations/backend.hpp"
#include "stores/sqlite_dialect/engine.hpp"

namespace onceward::sqlite_dialect {

class SqlOperations final : public detail::OperationsBackend {
 public:
  explicit SqlOperations(Engine& engine) : engine_{&engine} {}

  Timestamp now() override { return engine_->now(); }

  // census.cpp
  detail::Census census(detail::Census::Scope scope) override;
  std::vector<detail::Census::Subscription> subscriptions() override;
  std::vector<detail::Throughput> throughput(Timestamp since, Duration step) override;
  detail::Served served(Timestamp since) override;
  detail::StoreFacts facts() override;

  // search.cpp
  std::vector<detail::StoredRow> rows(const detail::Selection& selection,
                                      const detail::Window& window) override;
  std::optional<detail::RowBody> body(const EventId& row, std::size_t payload_bytes) override;
  detail::Replayables replayables(const detail::Selection& selection,
                                  std::optional<detail::Place> after, std::size_t rows) override;
  detail::Memory memory(std::string_view subscriber) override;

  // repair.cpp
  std::int64_t change(Change change, std::span<const EventId> rows, Timestamp due) override;
  std::int64_t copy(std::string_view subscriber, std::span<const detail::Copy> copies) override;
  bool set_paused(std::string_view subscriber, bool paused) override;
  std::int64_t drop(std::string_view subscriber, std::span<const EventId> rows) override;
  void forget(std::string_view subscriber) override;

 private:
  Engine* engine_;
};

/// Whether a row is under a live lease, in a statement whose first parameter is the time.
inline constexpr std::string_view is_leased =
    "coalesce(claimed_until > ?1 AND claimed_until <= ?1 + 2 * coalesce(lease_ms, 120000), 0)";

/// As a JSON array, for `json_each`.
std::string id_list(std::span<const EventId> ids);

}  // namespace onceward::sqlite_dialect
