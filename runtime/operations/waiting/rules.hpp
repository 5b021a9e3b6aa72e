#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/store/backend.hpp"
#include "runtime/store/census.hpp"
#include "runtime/store/workers/record.hpp"

/// Why a due event waits, and what frees it. `why`, `doctor` and a relay's lookout all go by these.
namespace onceward::detail {

/// A due event is stalled once a worker with room for it has gone without it for this long.
inline constexpr Duration stall_time = std::chrono::seconds{30};

/// Who takes a subscriber's due events with some tag: the first of these that holds.
enum class Cover : std::uint8_t {
  paused,
  no_handler,  ///< Its live workers, or else the last one that started, do not handle the tag.
  no_worker,
  taken,
};

/// A sentence or two on what is wrong, and on what to do about it.
struct Advice {
  std::string problem{};
  std::string cure{};
};

/// Who is subscribed to what, and who is there to work on it.
struct Staffing {
  std::vector<Census::Subscription> subscriptions{};
  std::vector<WorkerRecord> workers{};  ///< The live ones.

  /// The subscribers that an event with this tag is routed to, by name.
  [[nodiscard]] std::vector<std::string> targets(std::string_view tag) const;
  [[nodiscard]] Cover cover(std::string_view subscriber, std::string_view tag) const;
  [[nodiscard]] bool is_rebuilding(std::string_view subscriber) const;
  /// The error with which a handler has paused the subscriber, if one has.
  [[nodiscard]] std::optional<std::string> pause_reason(std::string_view subscriber) const;
  /// The subscriptions that bring the subscriber events with these tags.
  [[nodiscard]] std::vector<std::string> patterns(std::string_view subscriber,
                                                  const std::vector<std::string>& tags) const;
  /// What one of the workers that could take such events says, unless another of them is well.
  [[nodiscard]] std::optional<Advice> stall_of(std::string_view subscriber, std::string_view tag,
                                               Timestamp now) const;
};

/// What a worker says of its own state, if that is bad.
std::optional<Advice> trouble_of(const WorkerRecord& worker);
/// What it says of one subscriber's events: one `Advice` for its stuck handlers, and one for each
/// stall, or only for that of `tag`.
std::vector<Advice> stalls_of(const WorkerRecord& worker, const WorkerRecord::Duty& duty,
                              Timestamp now, std::optional<std::string_view> tag = {});

/// As in `the tags "a", "b" and 3 more`.
std::string tags_named(const std::vector<std::string>& tags);

/// A user's text as one argument of a command that is safe to paste, or else `placeholder`.
std::string argument(std::string_view text, std::string_view placeholder);

/// The error behind a pause or a hold, for a sentence.
std::string quoted_reason(std::string_view error);

/// As in `onceward requeue ID --subscriber crm`.
std::string command_for(std::string_view verb, const EventId& event,
                        const std::optional<std::string>& subscriber);
std::string resume_command(std::string_view subscriber);
std::string subscribe_command(std::string_view tag);
/// Ends those subscriptions, or all if there are none, and discards their rows.
std::string unsubscribe_command(std::string_view subscriber,
                                const std::vector<std::string>& patterns = {});

}  // namespace onceward::detail
