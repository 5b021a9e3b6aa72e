#pragma once

#include "runtime/store/flow/flow_backend.hpp"
#include "stores/sqlite_dialect/executor.hpp"

namespace onceward::sqlite_dialect {

class SqlFlow final : public detail::FlowBackend {
 public:
  explicit SqlFlow(Executor& executor) : executor_{&executor} {}

  Reading gates(std::optional<std::string_view> subscriber,
                const std::optional<detail::Scope>& scope) override;
  bool replace(std::string_view subscriber, const detail::Scope& scope,
               const std::optional<std::string>& about, const detail::Gate& gate) override;
  detail::Usage usage(std::string_view subscriber, const detail::Scope& scope,
                      const std::optional<detail::Pace>& pace, Timestamp now) override;
  void count_running(std::string_view subscriber) override;
  void pass_on_starts(std::string_view former, std::string_view heir) override;
  void forget(std::string_view subscriber) override;

 private:
  Executor* executor_;
};

/// For each group of the subscriber ?1 that has permits whose leases are live at ?2: its name, and
/// the first three members of its `Usage`.
const std::string& select_permits();

/// The last two members, for the subscriber ?1 and the scope ?2. ?3 and ?4 are `counted_starts`.
/// `started_by` decides, and `step_ends` only bounds the search in the index.
inline constexpr std::string_view select_starts = R"(
  SELECT sum(events), min(started_by) FROM outbox_starts
  WHERE subscriber = ?1 AND scope = ?2 AND step_ends > ?3 AND started_by > ?3 AND started_by <= ?4)";

}  // namespace onceward::sqlite_dialect
