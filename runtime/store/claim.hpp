#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <onceward/error.hpp>
#include <onceward/event.hpp>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "runtime/base/env.hpp"
#include "runtime/event/event_format.hpp"

namespace onceward::detail {

/// Names one claim. A row can be settled only under the fence that it was last claimed with.
enum class Fence : std::int64_t {};

/// A relay's fences count up from a random start, so a range of them names the claims of one run.
struct FenceRange {
  Fence first{1};
  Fence last{0};

  [[nodiscard]] bool contains(Fence fence) const { return first <= fence && fence <= last; }
};

/// A row under a lease.
struct RowRef {
  EventId id{};  ///< The row's own id. A further subscriber's copy has another than its event.
  Fence fence{};
  std::int64_t hint = 0;  ///< Where the store last saw the row. It may have moved since.

  /// Names the lease.
  [[nodiscard]] std::pair<EventId, Fence> lease() const { return {id, fence}; }
};

/// A lease that is to last for `length` from now.
struct Renewal {
  RowRef ref{};
  Duration length{};
};

/// The leases that a renewal has not extended.
struct Unrenewed {
  std::vector<RowRef> lost{};    ///< The row has another fence, or is gone.
  std::vector<RowRef> locked{};  ///< The lease still ends when it did.
};

/// What a claim asks for one subscriber.
struct Demand {
  std::string subscriber;
  /// Those that this process handles; more may be recorded. A claim may park the rows and keys that
  /// wait for another tag, which is a move. Any claim but one of `only_new` finds them again.
  std::vector<std::string> tags;
  Duration lease{};
  std::size_t rows = 0;
  std::size_t keys = 1;  ///< Spread the rows over this many ordering keys, if as many are ready.
  std::size_t run = 1;   ///< The most rows of one key.
  /// The name that its receipts are under, if it has an `adds` handler and so a receipts table.
  std::optional<std::string> consumer{};
  /// One of its `rows` may be a suspect. Without this, none is.
  bool take_suspect = false;
  /// The `bytes()` of its rows add up to no more than this, even if it then gets none.
  std::size_t bytes = std::numeric_limits<std::size_t>::max();
  /// The group that had the last turn. The groups that follow it by name go first.
  std::string turn{};

  // These matter only if the subscriber has a gate.
  std::size_t places = std::numeric_limits<std::int32_t>::max();  ///< As in `Taker`.
  /// How many rows it can start in a moment. Under a rate it gets no more.
  std::size_t prompt_rows = std::numeric_limits<std::int32_t>::max();
  /// Its handlers take batches. It gets one batch, of one group and at most `run` rows.
  bool takes_batch = false;
  /// Under a rate, its rows get this much longer to start than usual.
  Duration more_slack{};
  /// It has had no row yet. It then goes on from the turn of the worker that last had one, as a
  /// breaker's probes do.
  bool is_new = false;
  /// Take only new rows, as its lane has many groups whose gates were shut a moment ago.
  bool skips_lane = false;
};

/// No `ClaimedRow` has more `bytes()`: a payload or headers past their limit are left out of it.
inline constexpr std::size_t largest_row_bytes = limits::payload_bytes + limits::headers_bytes;

/// A claim sets the new rows that no subscription matches aside, which is a move. It leases up to
/// this many of those that were set aside, but may lease none while it moves more.
inline constexpr std::size_t unmatched_rows_per_claim = 100;

/// A claim routes as many new rows as the largest demand can take. If they fall to several demands,
/// it may go on up to this many, until the full ones have half of those that it has leased. Many
/// more would not stay in SQLite's page cache from the claim's reads to its writes.
inline constexpr std::size_t new_rows_per_claim = 4000;

struct ClaimRequest {
  Fence fence{};
  std::vector<Demand> demands{};
  Duration unmatched_lease{};
  /// New rows are routed only until their payloads and headers pass this: those with keys, and
  /// those without. SQLite and PostgreSQL count each subscriber's copy too, the latter only of rows
  /// above 1 KiB. The unmatched rows of a claim have at most this and `largest_row_bytes`.
  std::size_t payload_bytes = 0;
  /// Route at least this many new rows, even if nobody here has room for them.
  std::size_t route_ahead = 0;
  /// The last claim was of the largest size for every demand, and all of its rows had keys. More of
  /// those then need not be routed yet.
  bool has_keyed_supply = false;
  /// Look only at new rows without an ordering key. That is the quickest claim, and says nothing
  /// of the others.
  bool only_new = false;
  /// Leave the rows whose last attempt was made under one of these.
  FenceRange skip{};
  /// From the last claim, to go on behind its rows; empty to start from the oldest.
  std::string cursor{};
  /// A claim that starts after this has fired throws `StoreError`, and leases nothing. So does one
  /// that is still waiting for its turn or for a lock, though on PostgreSQL that may take 2 s.
  std::stop_token stop{};
  /// As in `Demand`, for the new rows.
  std::string turn{};

  /// Throws `StoreError` if `stop` has fired.
  void check_not_stopped() const {
    if (stop.stop_requested()) throw StoreError{"the relay has stopped, so it claims nothing"};
  }
};

struct ClaimedRow {
  RowRef ref{};
  /// Not checked yet, and without its headers. If the lease expired, `attempt` is the lost one.
  Event event{};
  std::string headers_json{};
  /// Which `Demand` it answers. None if no recorded subscription matches its tag.
  std::optional<std::size_t> demand{};
  /// Why the store could not read the row as an event.
  std::optional<std::string> defect{};
  /// Its last lease ran out. It is claimed to be settled as a crash, not to run.
  bool expired = false;
  /// It may be what kills the process, so it runs with no other such row.
  bool suspect = false;
  /// The store looked, and its subscriber had no receipt for it.
  bool lacks_receipt = false;
  /// A rebuild delivers it again, so what its handler appends is stored already.
  bool had_before = false;
  /// It came through a gate, so its settlement may let another row through. `triage` sets this.
  bool gated = false;
  bool on_ramp = false;  ///< As in `Passage`. `triage` sets this too.
  int expiries = 0;      ///< Leases in a row that ran out, not counting this one.
  int put_offs = 0;      ///< Attempts in a row that were put off.

  /// What the row takes in memory, as every bound on bytes counts it.
  [[nodiscard]] std::size_t bytes() const { return event.payload.size() + headers_json.size(); }

  /// Checks the event, and fills in its headers. Throws `InvalidInput`.
  void read() {
    if (defect) throw InvalidInput{*defect};
    read_event(event, headers_json);
  }
};

/// What a subscriber's gates did in one claim.
struct Passage {
  /// Under a rate: the rows count as started by then, so none may start later.
  std::optional<SteadyTime> start_by{};
  bool kept_back = false;  ///< Rows are due that they did not let through.
  bool held = false;       ///< The whole subscriber is held until some time.
  /// If a rate kept rows back, how long it does.
  std::optional<Duration> rate_wait{};
  std::size_t shut_groups = 0;  ///< How many the claim has passed over.
  bool on_ramp = false;         ///< A breaker is open or closing.
};

struct Claim {
  /// Oldest first within a group. Of a key, they are the first unfinished rows, in order and next
  /// to each other.
  std::vector<ClaimedRow> rows{};
  /// Rows and keys were routed or set aside, so another claim may find more even if this is empty.
  bool moved = false;
  std::string cursor{};
  /// If the claim did nothing: how long until one of the wanted rows is due, or passes its gate.
  std::optional<Duration> next_due{};
  /// By the index of a demand, the size of a row that its `bytes` kept from it. If they kept all
  /// rows from it, then this is more than its `bytes`, or else `moved` is set.
  std::map<std::size_t, std::size_t> needed_bytes{};
  /// Some ordering keys whose new rows were left out, as another transaction has them locked.
  /// Other keys go on. Only PostgreSQL has such locks.
  std::vector<std::string> locked_keys{};
  /// It has left new keyed rows that `Backend::route_keyed` could route meanwhile.
  bool has_more_keyed = false;
  /// The `turn` for the next claim of each demand, and last that of the new rows. It may be empty
  /// if they are unchanged.
  std::vector<std::string> turns{};
  /// By the index of each demand that met a gate.
  std::map<std::size_t, Passage> passages{};
};

/// An event that tells of a dead letter. It is appended in the commit that makes that, if a
/// subscription matches its tag.
struct DeathNotice {
  EventId id{};
  std::string tag{};
  std::optional<std::string> payload{};  ///< Without one, it has that of the row that died.
  std::optional<std::string> headers{};
  /// If set, it goes to this subscriber alone, or to the one that has taken over its name. Only
  /// that one's subscriptions count then, and the row makes one such event however often it dies.
  std::optional<std::string> subscriber{};
};

/// How a lease ends. It changes nothing unless the row is still leased under `ref.fence`.
struct Settlement {
  enum class Action : std::uint8_t {
    processed,
    retry,     ///< Records `error`; due again after `delay`.
    dead,      ///< Records `error`; a dead letter.
    postpone,  ///< Snoozed or put off: due again after `delay`. An `error` is shown, but is no
               ///< failure.
    release,   ///< The row did not get its attempt, and keeps its place.
    recover,   ///< Records `error` and an expiry; the row keeps its place.
  };

  RowRef ref{};
  Action action = Action::processed;
  Duration delay{};
  std::string error{};
  bool suspect = false;                ///< The row's next run is alone.
  bool refund = false;                 ///< The attempt does not count.
  int put_offs = 0;                    ///< The row's new count.
  std::vector<DeathNotice> notices{};  ///< Only with `Action::dead`.

  [[nodiscard]] std::optional<std::string_view> recorded_error() const {
    if (action == Action::release || (action == Action::postpone && error.empty())) return {};
    return error;
  }
};

/// As the stores' SQL spells it.
constexpr std::string_view to_string(Settlement::Action action) {
  constexpr std::array names{"processed", "retry", "dead", "snooze", "release", "recover"};
  return names.at(static_cast<std::size_t>(action));
}

}  // namespace onceward::detail
