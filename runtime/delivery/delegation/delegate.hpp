#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <onceward/delivery.hpp>
#include <optional>
#include <stop_token>
#include <variant>
#include <vector>

#include "runtime/delivery/outcome.hpp"
#include "runtime/store/delegation_backend.hpp"
#include "runtime/transaction/cause.hpp"

/// The seam for a handler in another program. docs/protocol.md says what that program does.
namespace onceward::detail {

/// Calls of one handler, which the other program makes one after another until one fails.
struct Order {
  struct Step {
    std::vector<Delivery> deliveries{};  ///< One, or those of a batch.
    Heritage heritage{};
    std::optional<EffectScript> script{};  ///< For `sets` and `adds`.
  };

  std::vector<Step> steps{};
  Timestamp start_by{};  ///< No step starts later.
  Duration within{};     ///< Nor longer than this after the first.
  Duration timeout{};    ///< Of each step.
  bool shared = false;   ///< The steps may share a commit.
  std::stop_token cancelled{};
  std::stop_token stopping{};
};

/// What the other program says of an order. Each tells that the steps before its own succeeded.
namespace reports {

struct Started {
  std::size_t step = 0;
  bool is_last = false;  ///< No later step will start.
};

/// A `calls` handler asks for the script with which it can commit.
struct WantsScript {
  std::size_t step = 0;
  std::size_t event = 0;
};

struct Failure {
  Outcome outcome{};  ///< As far as the other program can tell.
  bool is_timeout = false;
  std::string code{};      ///< As in `ForeignError`.
  bool at_commit = false;  ///< It is the error of `last`, or of the COMMIT.
  std::optional<ForeignError> of_undo{};
};

struct Ended {
  std::size_t step = 0;  ///< The one that failed, or the first that did not start.
  std::optional<Failure> failure{};
  Duration commit_time{};  ///< Of a shared commit.
};

/// The other program is gone.
struct Lost {};

using Report = std::variant<Started, WantsScript, Ended, Lost>;

}  // namespace reports

/// An order that was sent. One thread uses it.
class Mission {
 public:
  Mission() = default;
  Mission(const Mission&) = delete;
  Mission& operator=(const Mission&) = delete;
  virtual ~Mission() = default;

  /// Waits for it. Its step never goes back, and never passes the last. Call it until it has given
  /// `Ended` or `Lost`.
  virtual reports::Report next_report() = 0;
  /// Answers the oldest `WantsScript`.
  virtual void grant(const EffectScript& script) = 0;
  virtual void refuse(std::string_view reason) = 0;
};

/// Stands for one handler of another program. Thread-safe.
class Delegate {
 public:
  Delegate() = default;
  Delegate(const Delegate&) = delete;
  Delegate& operator=(const Delegate&) = delete;
  virtual ~Delegate() = default;

  [[nodiscard]] virtual std::size_t most_steps() const = 0;
  [[nodiscard]] virtual bool prepares() const = 0;  ///< As `EffectTerms::may_prepare`.
  /// May block. Throws `Undecodable`, having sent nothing.
  virtual std::unique_ptr<Mission> send(const Order& order) = 0;
};

}  // namespace onceward::detail
