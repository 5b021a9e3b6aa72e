#pragma once

#include <condition_variable>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <onceward/pending.hpp>
#include <string>
#include <vector>

#include "connectors/broker/monitor.hpp"

namespace onceward::broker {

/// Names one attempt's message. No other ever has it.
enum class Ticket : std::uint64_t {};

struct Cargo {
  AnyPending pending;
  std::string destination;
};

/// A message to send.
struct Parcel {
  Ticket ticket{};
  std::shared_ptr<const Cargo> cargo{};
  bool alone = false;  ///< It must not share a request with others.
};

/// A destination whose messages do not get through.
struct Doubt {
  std::string destination;
  bool bounced = false;  ///< Otherwise the broker has said nothing.
};

/// The events that a publisher has, from their attempt's start until the broker's answer. A call
/// with the ticket of one that has ended does nothing. Thread-safe.
class Flights {
 public:
  explicit Flights(std::shared_ptr<Monitor> monitor) : monitor_{std::move(monitor)} {}

  void add(Cargo cargo);

  /// Those that are to be sent, oldest first. It waits up to `longest` for one.
  std::vector<Parcel> take_due(const std::stop_token& stop, Duration longest);

  void acknowledge(Ticket ticket);
  /// The attempt fails.
  void refuse(Ticket ticket, const std::exception_ptr& error);
  void refuse_all(const std::string& destination, const std::exception_ptr& error);
  /// The event is snoozed, and keeps its attempt.
  void put_off(Ticket ticket, std::string_view cause);

  /// The broker cannot take it just now, for a `cause` that is empty if it is not known yet. It
  /// waits for `resend_bounced`.
  void bounce(Ticket ticket, std::string_view cause);
  void resend_bounced();
  /// It was refused together with others, so any of them may be the cause.
  void resend_alone(Ticket ticket);
  /// For when no answer can come any more.
  void resend_all();

  [[nodiscard]] std::vector<Doubt> doubts() const;

  /// Puts events off before they pass their deadlines, which would cost an attempt. When `stop`
  /// fires it puts off all, and returns.
  void guard(const std::stop_token& stop);

 private:
  struct Flight {
    enum class Stage : std::uint8_t { due, sent, bounced };

    std::shared_ptr<const Cargo> cargo;
    Clock::time_point give_up_at;
    Clock::time_point sent_at{};
    Stage stage = Stage::due;
    bool alone = false;
  };
  using Cargoes = std::vector<std::shared_ptr<const Cargo>>;

  // An attempt is ended with no lock held, as that runs the relay's code.
  std::shared_ptr<const Cargo> remove(Ticket ticket);
  Cargoes remove_if(const std::function<bool(const Flight&)>& chosen);
  void make_due(Ticket ticket, Flight& flight);

  std::shared_ptr<Monitor> monitor_;
  mutable std::mutex mutex_;
  std::condition_variable_any has_due_;
  std::condition_variable_any has_any_;
  std::map<Ticket, Flight> flights_;
  std::vector<Ticket> due_;
  std::uint64_t issued_ = 0;
};

}  // namespace onceward::broker
