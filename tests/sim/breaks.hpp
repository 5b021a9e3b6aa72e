#pragma once

#include <cstdint>
#include <onceward/sqlite_store.hpp>

namespace onceward::sim {

/// A fault that is put into the store on purpose, to show that the simulator would find it.
enum class Break : std::uint8_t {
  none,
  no_fence,
  no_receipt,
  settle_before_effect,
  key_freed_early,
  lost_wake_up,
  lock_held_by_failure,
  short_renewal,
  blind_renewal,
  lost_notice,
  repeated_on_dead,
  unfenced_rebuild,
  echoing_rebuild,
  forgetful_join,
  forgotten_starts,
  forgotten_group_starts,
  forgotten_permits,
  ignored_hold,
  leaky_breaker,
  costly_probe,
  stuck_turn,
  oldest_first,
  lost_group,
  early_timer,
  late_timer,
  stuck_timer,
  repeated_timer,
  lost_replacement,
  lying_cancel,
  ignored_max_delay,
  timers_in_rebuild,
  notice_left,
  copy_left,
  timer_left,
  error_left,
  greedy_erase,
  stranded_key,
  unfenced_erase,
  unguarded_call,
};

sqlite::Store with_break(Break chosen, const sqlite::Store& store);
/// Adds the triggers that the break needs, if any.
void break_database(Break chosen, SQLite::Database& db);

}  // namespace onceward::sim
