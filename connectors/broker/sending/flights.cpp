#include "connectors/broker/sending/flights.hpp"

#include <algorithm>

namespace onceward::broker {
namespace {

constexpr std::chrono::seconds snooze_for{1};
constexpr std::chrono::seconds doubtful_after{1};
constexpr Duration guard_interval{50};

void snooze(const Cargo& cargo) { cargo.pending.fail(Snooze{snooze_for}); }

}  // namespace

void Flights::add(Cargo cargo) {
  const Clock::time_point deadline = cargo.pending.deadline();
  Flight flight{std::make_shared<const Cargo>(std::move(cargo)),
                deadline - (deadline - Clock::now()) / 5};
  const std::scoped_lock lock{mutex_};
  if (flights_.empty()) has_any_.notify_one();
  const auto added = flights_.emplace_hint(flights_.end(), Ticket{++issued_}, std::move(flight));
  make_due(added->first, added->second);
}

std::vector<Parcel> Flights::take_due(const std::stop_token& stop, Duration longest) {
  std::unique_lock lock{mutex_};
  has_due_.wait_for(lock, stop, longest, [this] { return !due_.empty(); });
  const Clock::time_point now = Clock::now();
  std::vector<Parcel> parcels;
  for (const Ticket ticket : std::exchange(due_, {})) {
    const auto found = flights_.find(ticket);
    if (found == flights_.end()) continue;
    Flight& flight = found->second;
    flight.stage = Flight::Stage::sent;
    flight.sent_at = now;
    parcels.push_back({ticket, flight.cargo, flight.alone});
  }
  return parcels;
}

void Flights::acknowledge(Ticket ticket) {
  monitor_->progress();
  if (const auto cargo = remove(ticket)) cargo->pending.done();
}

void Flights::refuse(Ticket ticket, const std::exception_ptr& error) {
  if (const auto cargo = remove(ticket)) cargo->pending.fail(error);
}

void Flights::refuse_all(const std::string& destination, const std::exception_ptr& error) {
  const auto goes_there = [&](const Flight& flight) {
    return flight.cargo->destination == destination;
  };
  for (const auto& cargo : remove_if(goes_there)) cargo->pending.fail(error);
}

void Flights::put_off(Ticket ticket, std::string_view cause) {
  const auto cargo = remove(ticket);
  if (!cargo) return;
  monitor_->hitch(cause);
  snooze(*cargo);
}

void Flights::bounce(Ticket ticket, std::string_view cause) {
  if (!cause.empty()) monitor_->hitch(cause);
  const std::scoped_lock lock{mutex_};
  const auto found = flights_.find(ticket);
  if (found != flights_.end() && found->second.stage == Flight::Stage::sent) {
    found->second.stage = Flight::Stage::bounced;
  }
}

void Flights::resend_bounced() {
  const std::scoped_lock lock{mutex_};
  for (auto& [ticket, flight] : flights_) {
    if (flight.stage == Flight::Stage::bounced) make_due(ticket, flight);
  }
}

void Flights::resend_alone(Ticket ticket) {
  const std::scoped_lock lock{mutex_};
  const auto found = flights_.find(ticket);
  if (found == flights_.end() || found->second.stage == Flight::Stage::due) return;
  found->second.alone = true;
  make_due(ticket, found->second);
}

void Flights::resend_all() {
  const std::scoped_lock lock{mutex_};
  due_.clear();
  for (auto& [ticket, flight] : flights_) make_due(ticket, flight);
}

std::vector<Doubt> Flights::doubts() const {
  const Clock::time_point long_ago = Clock::now() - doubtful_after;
  std::map<std::string, bool> bounced;
  for (const std::scoped_lock lock{mutex_}; const auto& [ticket, flight] : flights_) {
    if (flight.stage == Flight::Stage::bounced) bounced[flight.cargo->destination] = true;
    if (flight.stage == Flight::Stage::sent && flight.sent_at < long_ago) {
      bounced.try_emplace(flight.cargo->destination, false);
    }
  }
  std::vector<Doubt> doubts;
  doubts.reserve(bounced.size());
  for (const auto& [destination, has_bounced] : bounced)
    doubts.push_back({destination, has_bounced});
  return doubts;
}

void Flights::guard(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    {
      std::unique_lock lock{mutex_};
      has_any_.wait(lock, stop, [this] { return !flights_.empty(); });
    }
    rest(stop, guard_interval);
    const Clock::time_point now = Clock::now();
    const bool is_down = monitor_->status().state == Status::State::down;
    bool unanswered = false;
    const auto is_over = [&](const Flight& flight) {
      const AnyPending& pending = flight.cargo->pending;
      const bool is_late = now >= flight.give_up_at;
      unanswered = unanswered || is_late;
      return is_late || pending.stop_token().stop_requested() ||
             (is_down && pending.stopping().stop_requested());
    };
    const Cargoes over = remove_if(is_over);
    if (unanswered && !is_down) monitor_->hitch("the broker did not acknowledge a message in time");
    for (const auto& cargo : over) snooze(*cargo);
  }
  for (const auto& cargo : remove_if([](const Flight&) { return true; })) snooze(*cargo);
}

std::shared_ptr<const Cargo> Flights::remove(Ticket ticket) {
  const std::scoped_lock lock{mutex_};
  auto node = flights_.extract(ticket);
  return node ? std::move(node.mapped().cargo) : nullptr;
}

Flights::Cargoes Flights::remove_if(const std::function<bool(const Flight&)>& chosen) {
  Cargoes removed;
  const std::scoped_lock lock{mutex_};
  std::erase_if(flights_, [&](const auto& entry) {
    if (!chosen(entry.second)) return false;
    removed.push_back(entry.second.cargo);
    return true;
  });
  // During an outage nothing else takes from the queue.
  if (!removed.empty())
    std::erase_if(due_, [this](Ticket ticket) { return !flights_.contains(ticket); });
  return removed;
}

void Flights::make_due(Ticket ticket, Flight& flight) {
  flight.stage = Flight::Stage::due;
  if (due_.empty()) has_due_.notify_one();
  due_.push_back(ticket);
}

}  // namespace onceward::broker
