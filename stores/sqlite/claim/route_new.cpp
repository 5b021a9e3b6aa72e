#include <algorithm>
#include <utility>

#include "stores/sqlite/claim/turns.hpp"

namespace onceward::sqlite {
namespace {

using namespace detail;

/// Gives new rows without a key to their subscribers, and leases those that there is room for.
class NewRows {
 public:
  NewRows(Leasing& leasing, std::size_t least) : leasing_{leasing}, least_{least} {}

  std::size_t take_oldest(Cursor& cursor) {
    for (LaneScan scan{leasing_, new_lane, Share{leasing_.now}, cursor};
         wants_more() && scan.next();) {
      cursor = scan.place();
      take(scan.row());
    }
    return unmatched_;
  }

  std::size_t take_in_turns(Cursor after) {
    const auto room = [this] { return has_bytes() ? least_ - read_ : 0; };
    const auto take_share = [&](const Share& share, std::size_t /*groups*/) {
      std::size_t taken = 0;
      for (LaneScan scan{leasing_, new_lane, share, after};
           taken < share.rows && has_bytes() && scan.next(); ++taken) {
        take(scan.row());
      }
      return taken;
    };
    take_turns(leasing_, {new_lane, after, room, take_share}, leasing_.claim.turns.back());
    return unmatched_;
  }

 private:
  void take(const Candidate& row) {
    Found found = row.read();
    ++read_;
    bytes_ += found.row.bytes();
    if (found.subscriber) {
      // An earlier claim routed it, and its lease has run out.
      leasing_.queue(found.row.ref.hint, *found.subscriber);
    } else {
      route(std::move(found.row), found.was_tried);
    }
  }

  [[nodiscard]] bool has_bytes() const { return bytes_ < leasing_.request.payload_bytes; }

  // A row that has to wait costs one more write. So reading on pays only while most rows are
  // leased, and most of those have gone to demands that are not full yet.
  [[nodiscard]] bool wants_more() const {
    const bool filling = 2 * leased_ >= read_ && 2 * leased_by_full_ < leased_;
    return has_bytes() && (read_ < least_ || (filling && read_ < new_rows_per_claim));
  }

  void route(ClaimedRow row, bool was_tried) {
    const std::vector<std::string>& names = leasing_.targets(row.event.tag);
    if (names.empty()) {
      leasing_.queue(row.ref.hint, std::nullopt);
      ++unmatched_;
      return;
    }
    bytes_ += (names.size() - 1) * row.bytes();
    // Attempts that were made for want of a subscription are not the subscriber's.
    if (was_tried) row.event.attempt = 0;
    for (std::size_t at = 1; at < names.size(); ++at) {
      if (const auto demand = taker(names[at], row)) {
        leasing_.lease_copy(row, *demand);
        note_lease(*demand);
      } else {
        leasing_.queue_copy(row.ref.hint, names[at]);
      }
    }
    if (const auto demand = taker(names.front(), row)) {
      leasing_.lease(std::move(row), demand);
      note_lease(*demand);
    } else {
      leasing_.queue(row.ref.hint, names.front());
    }
  }

  std::optional<Leasing::DemandIndex> taker(std::string_view subscriber, const ClaimedRow& row) {
    const auto demand = leasing_.taker(subscriber, row.event.tag);
    if (!demand) return demand;
    if (!leasing_.fits(*demand, row)) {
      note_full(*demand);
      return std::nullopt;
    }
    std::optional<Gates>& gates = leasing_.gates(*demand);
    return !gates || gates->let_pass(row.event.group.value_or("")) ? demand : std::nullopt;
  }

  void note_lease(Leasing::DemandIndex demand) {
    ++leased_;
    ++leased_by_[demand];
    if (leasing_.room(demand) == 0) note_full(demand);
  }

  void note_full(Leasing::DemandIndex demand) {
    leased_by_full_ += std::exchange(leased_by_[demand], 0);
  }

  Leasing& leasing_;
  std::size_t least_;
  std::size_t read_ = 0;
  std::size_t bytes_ = 0;
  std::size_t leased_ = 0;
  std::size_t unmatched_ = 0;
  std::size_t leased_by_full_ = 0;
  /// For each demand that is not full.
  std::vector<std::size_t> leased_by_ = std::vector<std::size_t>(leasing_.request.demands.size());
};

}  // namespace

std::size_t route_new(Leasing& leasing, std::size_t rows, const Oldest& oldest, Cursor& cursor) {
  if (!oldest.place) return 0;
  NewRows new_rows{leasing, std::max(rows, leasing.request.route_ahead)};
  if (!oldest.has_groups) return new_rows.take_oldest(cursor);
  cursor = *oldest.place;
  return new_rows.take_in_turns(cursor);
}

}  // namespace onceward::sqlite
