#include "runtime/delivery/report/claim_log.hpp"

#include <algorithm>

namespace onceward::detail {
namespace {

constexpr std::chrono::minutes between_claim_lines{1};

}  // namespace

void ClaimLog::note(const Claim& claim, const std::optional<ClaimPlanner::Waiter>& denied,
                    SteadyTime now) {
  note_locked_keys(claim.locked_keys, now);
  note_memory_wait(denied, now);
  note_expired_leases(claim.rows);
}

void ClaimLog::note_expired_leases(const std::vector<ClaimedRow>& rows) const {
  const auto expired =
      std::ranges::count_if(rows, [](const ClaimedRow& row) { return row.expired && row.demand; });
  if (expired == 0) return;
  config_->log().warning("reclaimed " + std::to_string(expired) +
                         " events whose leases had expired");
}

void ClaimLog::note_locked_keys(const std::vector<std::string>& keys, SteadyTime now) {
  if (keys.empty() || now < next_locked_line_) return;
  next_locked_line_ = now + between_claim_lines;
  config_->log().warning(
      "new events wait, as an open transaction has locked their ordering key; end it",
      {{"key", keys.front()}, {"keys", keys.size()}});
}

// Short waits are the usual back-pressure.
void ClaimLog::note_memory_wait(const std::optional<ClaimPlanner::Waiter>& denied, SteadyTime now) {
  if (!denied) {
    next_memory_line_.reset();
  } else if (!next_memory_line_) {
    next_memory_line_ = now + std::chrono::seconds{5};
  } else if (now >= *next_memory_line_) {
    next_memory_line_ = now + between_claim_lines;
    config_->log().warning("a large event waits for memory that running handlers hold",
                           {{"subscriber", config_->subscribers()[denied->subscriber].name},
                            {"bytes", denied->needed_bytes}});
  }
}

}  // namespace onceward::detail
