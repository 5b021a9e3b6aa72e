#include "connectors/broker/monitor.hpp"

#include <array>
#include <boost/algorithm/string/replace.hpp>
#include <onceward/wording.hpp>

namespace onceward::broker {
namespace {

constexpr std::chrono::seconds hitch_lasts{30};
constexpr std::chrono::seconds warning_interval{10};

}  // namespace

std::string_view to_string(Status::Role role) {
  return role == Status::Role::publisher ? "publisher" : "source";
}

std::string_view to_string(Status::State state) {
  constexpr std::array names{"connecting", "working", "standby", "down"};
  return names.at(static_cast<std::size_t>(state));
}

Monitor::Monitor(Status initial, std::vector<std::string> secrets, const LogSink& sink)
    : secrets_{std::move(secrets)}, log_{sink}, status_{std::move(initial)} {}

void Monitor::outage(std::string_view cause) {
  const std::scoped_lock lock{mutex_};
  note_problem(outage_, cause);
  status_.lag.reset();
}

void Monitor::connected(Status::State state) {
  const std::scoped_lock lock{mutex_};
  if (std::exchange(status_.state, state) != state) {
    log(LogLevel::info, state == Status::State::standby ? "standing by for other workers"
                                                        : "working with the broker");
  }
  if (std::exchange(outage_, {}).empty()) return;
  hitch_.clear();
  note_recovery();
}

void Monitor::hitch(std::string_view cause) {
  const std::scoped_lock lock{mutex_};
  note_problem(hitch_, cause);
  hitch_ends_at_ = Clock::now() + hitch_lasts;
}

void Monitor::progress(const Status::Received& more) {
  const std::scoped_lock lock{mutex_};
  status_.received.stored += more.stored;
  status_.received.repeats += more.repeats;
  status_.received.dead_letters += more.dead_letters;
  hitch_.clear();
  if (outage_.empty()) note_recovery();
}

void Monitor::set_lag(std::optional<std::int64_t> lag) {
  const std::scoped_lock lock{mutex_};
  status_.lag = lag;
}

void Monitor::log(LogLevel level, std::string message, std::vector<LogField> fields) const {
  fields.insert(fields.begin(), {{to_string(status_.role), status_.name},
                                 {"broker", LogField::Word{status_.broker}}});
  log_({level, std::move(message), std::move(fields)});
}

std::string Monitor::clean(std::string_view text) const {
  std::string cleaned{text};
  for (const std::string& secret : secrets_) boost::replace_all(cleaned, secret, "[hidden]");
  return printable(cleaned);
}

Status Monitor::status() const {
  const std::scoped_lock lock{mutex_};
  const Clock::time_point now = Clock::now();
  Status status = status_;
  if (const std::string* const cause = problem(now)) {
    status.state = Status::State::down;
    status.problem = *cause;
    status.down_for = std::chrono::floor<Duration>(now - down_since_);
  }
  return status;
}

const std::string* Monitor::problem(Clock::time_point now) const {
  if (!outage_.empty()) return &outage_;
  return !hitch_.empty() && now < hitch_ends_at_ ? &hitch_ : nullptr;
}

void Monitor::note_problem(std::string& slot, std::string_view cause) {
  const Clock::time_point now = Clock::now();
  if (problem(now) == nullptr) down_since_ = now;
  slot = clean(cause);
  if (now < next_warning_at_) return;
  next_warning_at_ = now + warning_interval;
  has_warned_ = true;
  log(LogLevel::warning, "messages wait", {{"error", outage_.empty() ? slot : outage_}});
}

void Monitor::note_recovery() {
  if (std::exchange(has_warned_, false)) log(LogLevel::info, "messages flow again");
}

Probe probe_of(std::shared_ptr<const Monitor> monitor) {
  return [monitor = std::move(monitor)] { return monitor->status(); };
}

}  // namespace onceward::broker
