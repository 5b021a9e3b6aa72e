#pragma once

#include <memory>
#include <mutex>
#include <onceward/broker.hpp>
#include <onceward/log.hpp>
#include <optional>
#include <string>
#include <vector>

#include "connectors/broker/background.hpp"

namespace onceward::broker {

/// The broker cannot be used for now, and no message is to blame.
class Outage : public Error {
 public:
  using Error::Error;
};

/// Keeps the `Status` of a publisher or a source, and logs its changes. Thread-safe.
class Monitor {
 public:
  /// `secrets` are hidden in every text that passes through here.
  Monitor(Status initial, std::vector<std::string> secrets, const LogSink& sink);

  /// There is no connection, until `connected`.
  void outage(std::string_view cause);
  void connected(Status::State state = Status::State::working);

  /// Messages do not get through, until `progress` or for half a minute.
  void hitch(std::string_view cause);
  void progress(const Status::Received& more = {});

  void set_lag(std::optional<std::int64_t> lag);

  /// Logs it, with the publisher's or the source's name.
  void log(LogLevel level, std::string message, std::vector<LogField> fields = {}) const;

  /// `text` without the secrets, and safe on a terminal.
  [[nodiscard]] std::string clean(std::string_view text) const;

  [[nodiscard]] Status status() const;

 private:
  [[nodiscard]] const std::string* problem(Clock::time_point now) const;
  void note_problem(std::string& slot, std::string_view cause);
  void note_recovery();

  std::vector<std::string> secrets_;
  Log log_;
  mutable std::mutex mutex_;
  Status status_;  ///< As if there were no problem. Its name, broker and role never change.
  std::string outage_;
  std::string hitch_;
  Clock::time_point hitch_ends_at_;
  Clock::time_point down_since_;
  Clock::time_point next_warning_at_;
  bool has_warned_ = false;  ///< And has not yet logged the recovery.
};

Probe probe_of(std::shared_ptr<const Monitor> monitor);

}  // namespace onceward::broker
