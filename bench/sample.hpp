#pragma once

#include <cstdint>
#include <onceward/typed.hpp>
#include <span>
#include <string>
#include <string_view>

#include "bench/settings.hpp"

namespace onceward::bench {

inline constexpr std::int64_t organisations = 1000;

/// The number of an event that must never run.
inline constexpr std::int64_t forbidden = -1;

/// The event of every workload. A run numbers its events from 0, in `n`.
struct Sample {
  static constexpr std::string_view tag = "onceward_bench.sample";
  std::string id;
  std::int64_t org_id = 0;
  std::int64_t n = 0;
  std::string pad;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Sample, id, org_id, n, pad)

inline constexpr std::string_view own_slice = "onceward_bench";

/// `name` as a tag or a subscriber of the bench. The prefix tells them from an application's.
std::string own(std::string_view name);

inline constexpr std::size_t mixed_subscribers = 20;

/// Which of the subscribers of `mixed` gets event `n`. It depends only on the seed.
std::size_t mixed_subscriber_of(const Settings& settings, std::int64_t n);
/// That subscriber's name, which is also its tag.
std::string mixed_name(std::size_t subscriber);

NewEvent make_sample(const Settings& settings, std::int64_t n);

/// An ordering key below `organisations`. Half of the events share 16 keys, so that some keys
/// always have a queue, while the others put many messages in flight.
std::int64_t skewed_key(std::int64_t n);

std::string timer_name(std::int64_t number);

/// By this machine's clock.
std::int64_t epoch_ms_in(Duration delay);

/// The `n` of a payload, found without parsing the rest. `forbidden` if it has none.
std::int64_t number_in(std::string_view payload);

/// How many events to append in one transaction, so that their payloads take little memory.
std::int64_t batch_events(const Settings& settings);

/// As in `1,2,3`.
std::string comma_list(std::span<const std::int64_t> numbers);

}  // namespace onceward::bench
