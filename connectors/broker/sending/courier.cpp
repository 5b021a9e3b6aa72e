#include "connectors/broker/sending/courier.hpp"

namespace onceward::broker {
namespace {

constexpr Duration review_interval{250};

void review(Link& link, Flights& flights, const Monitor& monitor) {
  for (const Doubt& doubt : flights.doubts()) {
    const std::optional<std::string> objection = link.objection_to(doubt);
    if (!objection) continue;
    flights.refuse_all(doubt.destination,
                       std::make_exception_ptr(Error{monitor.clean(*objection)}));
  }
  flights.resend_bounced();
}

void send_until(const std::stop_token& stop, Link& link, Flights& flights, Monitor& monitor) {
  for (int failures = 0; !stop.stop_requested();) {
    try {
      link.connect();
      monitor.connected();
      for (Clock::time_point review_at = Clock::now(); !stop.stop_requested(); failures = 0) {
        for (const Parcel& parcel : flights.take_due(stop, review_interval)) link.send(parcel);
        link.check_connection();
        if (Clock::now() < review_at) continue;
        review(link, flights, monitor);
        review_at = Clock::now() + review_interval;
      }
    } catch (const std::exception& error) {
      monitor.outage(error.what());
      rest(stop, pause_after(++failures));
    }
  }
}

}  // namespace

Courier::Courier(Route route, const std::shared_ptr<Monitor>& monitor, const MakeLink& make_link)
    : route_{std::move(route)},
      monitor_{monitor},
      flights_{std::make_shared<Flights>(monitor)},
      sending_{"to publish",
               [make_link, monitor, flights = flights_](const std::stop_token& stop) {
                 send_until(stop, *make_link(flights), *flights, *monitor);
               }},
      guarding_{"to publish", std::bind_front(&Flights::guard, flights_)} {}

void Courier::start(AnyPending pending) {
  std::string destination;
  try {
    destination = route_.destination_of(pending.event().tag);
  } catch (const PermanentError& error) {
    pending.fail(error);
    return;
  }
  flights_->add({std::move(pending), std::move(destination)});
}

void Publisher::start(AnyPending pending) const { courier_->start(std::move(pending)); }

Probe Publisher::probe() const { return courier_->probe(); }

}  // namespace onceward::broker
