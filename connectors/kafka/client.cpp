#include "connectors/kafka/client.hpp"

#include <spdlog/fmt/fmt.h>
#include <syslog.h>

#include <array>

namespace onceward::kafka {

Client::Client(rd_kafka_type_t type, const Settings& settings,
               std::shared_ptr<broker::Monitor> monitor, OnReport on_report)
    : monitor_{std::move(monitor)}, brokers_{settings.brokers()}, on_report_{std::move(on_report)} {
  Conf conf = settings.conf();
  rd_kafka_conf_set_opaque(conf.get(), this);
  rd_kafka_conf_set_error_cb(conf.get(), note_error);
  rd_kafka_conf_set_log_cb(conf.get(), note_log);
  if (on_report_) rd_kafka_conf_set_dr_msg_cb(conf.get(), report);
  std::array<char, 512> reason{};
  handle_.reset(rd_kafka_new(type, conf.get(), reason.data(), reason.size()));
  if (!handle_) {
    throw InvalidInput{"librdkafka refuses the properties: " + monitor_->clean(reason.data())};
  }
  std::ignore = conf.release();
}

std::optional<std::string> Client::fatal_error() const {
  std::array<char, 512> reason{};
  if (rd_kafka_fatal_error(get(), reason.data(), reason.size()) == RD_KAFKA_RESP_ERR_NO_ERROR) {
    return std::nullopt;
  }
  return fmt::format("librdkafka gave up, so it starts over: {}", reason.data());
}

std::optional<std::string> Client::outage() {
  constexpr Duration longest_wait = std::chrono::seconds{1};
  if (!in_doubt_.exchange(false)) return std::nullopt;
  const rd_kafka_metadata_t* metadata = nullptr;
  const rd_kafka_resp_err_t error =
      rd_kafka_metadata(get(), 0, nullptr, &metadata, static_cast<int>(longest_wait.count()));
  const std::scoped_lock lock{mutex_};
  if (error == RD_KAFKA_RESP_ERR_NO_ERROR) {
    rd_kafka_metadata_destroy(metadata);
    last_error_.clear();
    return std::nullopt;
  }
  in_doubt_ = true;
  return fmt::format("no Kafka broker answers at {}: {}", brokers_,
                     last_error_.empty() ? rd_kafka_err2str(error) : last_error_);
}

void Client::note_error(rd_kafka_t* /*handle*/, int code, const char* reason, void* client) {
  auto& self = *static_cast<Client*>(client);
  if (code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN) {
    self.in_doubt_ = true;
    return;
  }
  const std::scoped_lock lock{self.mutex_};
  self.last_error_ = reason;
}

// Its warnings repeat every few seconds during an outage, which the monitor tells of. But only here
// does it say that a group's offset is gone, so that messages were missed.
void Client::note_log(const rd_kafka_t* handle, int level, const char* facility, const char* text) {
  const auto* const self = static_cast<const Client*>(rd_kafka_opaque(handle));
  const bool is_loss = level <= LOG_WARNING && std::string_view{facility} == "OFFSET";
  self->monitor_->log(is_loss ? LogLevel::warning : LogLevel::debug, "librdkafka says",
                      {{"text", self->monitor_->clean(text)}});
}

void Client::report(rd_kafka_t* /*handle*/, const rd_kafka_message_t* message, void* client) {
  static_cast<Client*>(client)->on_report_(*message);
}

void check_fit(rd_kafka_type_t type, const Settings& settings) {
  if (settings.is_plain()) return;
  const LogSink silent = [](const LogRecord& /*record*/) {};
  const Client unconnected{
      type, settings.with("bootstrap.servers", ""),
      std::make_shared<broker::Monitor>(broker::Status{}, settings.secrets(), silent)};
}

}  // namespace onceward::kafka
