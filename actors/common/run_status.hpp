#pragma once

#include <condition_variable>
#include <cstdint>
#include <exception>
#include <map>
#include <mutex>
#include <onceward/relay.hpp>
#include <stop_token>

#include "actors/common/messages.hpp"
#include "actors/common/role.hpp"

namespace onceward::detail {

enum class Mode : std::uint8_t {
  continuous,
  drain,  ///< Each due event gets one attempt, and then the run ends.
};

enum class Phase : std::uint8_t {
  running,
  ending,  ///< A drain is complete or has failed, or a stop was asked for.
  quiet,   ///< No actor holds a row.
  over,    ///< The actors and their tasks have ended.
  gone,    ///< Those who asked have been told so.
};

/// What the relay is using the store for.
enum class StoreUse : std::uint8_t { subscribe, claim, settle, catch_up, fire };

struct StoreUser {
  StoreUse use{};
  std::size_t index = 0;  ///< Among the actors with that use.

  auto operator<=>(const StoreUser&) const = default;
};

/// What the relay's own machinery can suffer from.
enum class Fault : std::uint8_t { supervisor, crashes, threads, database };

/// A drain gives up on what has failed this often in a row.
inline constexpr int drain_failures = 5;

/// How far one run of a relay has come, and what keeps it from working. Thread-safe.
class RunStatus {
 public:
  RunStatus(const Env& env, const Log& log, Mode mode) : env_{&env}, log_{&log}, mode_{mode} {}

  [[nodiscard]] Phase phase() const;
  /// A run never goes back to an earlier phase.
  void enter(Phase phase);
  void await(Phase phase, SteadyTime deadline, const std::stop_token& interrupt = {}) const;

  /// The use has failed `failures` times in a row. Logs the start of an outage only, and ends a
  /// drain that gets nowhere.
  void store_failed(StoreUser user, const TaskFailed& failed, int failures);
  void store_worked(StoreUser user);
  [[nodiscard]] std::optional<std::string> store_error() const;
  [[nodiscard]] bool is_failing(StoreUse use) const;

  /// Logs `what` unless it suffers from that fault already.
  void suffer(Fault fault, const std::string& what);
  /// The same for an actor that has crashed `crashes` times in a row, which may end a drain.
  void note_crash(Fault fault, Role role, int crashes);
  void recover(Fault fault);
  [[nodiscard]] std::optional<std::string> fault() const;

  /// The drain goes on, but then throws `error`.
  void fail_at_end(std::exception_ptr error);
  /// Throws what made a drain fail, if anything did.
  void rethrow_failure() const;

 private:
  void end_drain(std::exception_ptr error);

  const Env* env_;
  const Log* log_;
  Mode mode_;
  mutable std::mutex mutex_;
  mutable std::condition_variable_any changed_;
  Phase phase_ = Phase::running;
  std::map<StoreUser, std::string> store_errors_;
  std::map<Fault, std::string> faults_;
  std::exception_ptr failure_;
};

}  // namespace onceward::detail
