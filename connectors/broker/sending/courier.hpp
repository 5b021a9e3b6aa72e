#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "connectors/broker/sending/envelope.hpp"
#include "connectors/broker/sending/flights.hpp"

namespace onceward::broker {

/// A publisher's way to its broker. One thread calls it, and may be kept waiting. It gives the
/// broker's answers to the `Flights`, from any thread. Each call may throw `Outage`.
class Link {
 public:
  Link() = default;
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  virtual ~Link() = default;

  /// Called first, and again after each `Outage`. It has the messages resent that were lost.
  virtual void connect() = 0;
  virtual void check_connection() = 0;

  virtual void send(const Parcel& parcel) = 0;

  /// Why the broker will take no message for that destination, if that is so.
  virtual std::optional<std::string> objection_to(const Doubt& /*doubt*/) { return std::nullopt; }
};

using MakeLink = std::function<std::unique_ptr<Link>(std::shared_ptr<Flights>)>;

/// What stands behind a `Publisher`. One thread works the link. Another guards the deadlines, as
/// the first may be waiting for the broker.
class Courier {
 public:
  Courier(Route route, const std::shared_ptr<Monitor>& monitor, const MakeLink& make_link);

  void start(AnyPending pending);
  [[nodiscard]] Probe probe() const { return probe_of(monitor_); }

 private:
  Route route_;
  std::shared_ptr<Monitor> monitor_;
  std::shared_ptr<Flights> flights_;
  Background sending_;
  Background guarding_;
};

}  // namespace onceward::broker
