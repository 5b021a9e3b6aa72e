#pragma once

#include <map>
#include <span>
#include <string>

#include "runtime/store/claim.hpp"
#include "runtime/store/flow/admission.hpp"
#include "stores/sqlite/connection/statements.hpp"

namespace onceward::sqlite {

/// A subscriber's gates, as one claim meets them.
class Gates {
 public:
  /// None if the subscriber has no gate that a claim must heed.
  static std::optional<Gates> of(Statements& sql, const detail::Demand& demand, Timestamp now);

  /// How many rows the demand may take in all. `has_due` says whether any are waiting.
  std::size_t room(bool has_due);
  /// How many of them may be of that group.
  std::size_t room_of(std::string_view group);
  /// Whether the group may have one more row than those that this has let pass.
  bool let_pass(std::string_view group);
  /// The most rows of one key. The later ones would keep permits from handlers that could start.
  [[nodiscard]] std::size_t run() const {
    return counts_ && !demand_->takes_batch ? 1 : demand_->run;
  }

  /// The group behind which the walk starts.
  std::string first_turn();

  /// Counts the demand's leased rows against the gates, notes the last turn, and deletes what has
  /// ended.
  void charge(std::span<const detail::ClaimedRow* const> rows, const std::string& turn,
              const detail::Env& env);

  [[nodiscard]] const detail::Passage& passage() const { return passage_; }
  /// When the first gate that was in the way opens.
  [[nodiscard]] std::optional<Timestamp> opens_at() const { return opens_at_; }

 private:
  Gates(Statements& sql, const detail::Demand& demand, Timestamp now)
      : sql_{&sql}, demand_{&demand}, now_{now} {}

  const detail::Barrier& barrier(const detail::Scope& scope);
  detail::Admission admit(const detail::Scope& scope, bool has_due);
  void sweep();

  Statements* sql_;
  const detail::Demand* demand_;
  Timestamp now_;
  bool counts_ = false;  ///< Some gate limits handlers or leases.
  bool paces_ = false;   ///< Some gate has a rate.
  std::map<detail::Scope, detail::Barrier> barriers_;
  std::map<detail::Scope, detail::Usage> leases_;
  std::map<std::string, std::size_t, std::less<>> left_;  ///< By group, for `let_pass`.
  detail::Passage passage_;
  std::optional<Timestamp> opens_at_;
};

}  // namespace onceward::sqlite
