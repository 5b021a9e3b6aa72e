#include "connectors/kafka/client.hpp"

#include <spdlog/fmt/fmt.h>
#include <syslog.h>

#include <array>
#include <onceward/wording.hpp>

namespace onceward::kafka {
namespace {

constexpr int metadata_wait_ms = 1000;

}  // namespace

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

Topic Client::topic(const std::string& name) const {
  Topic made{rd_kafka_topic_new(get(), name.c_str(), nullptr), rd_kafka_topic_destroy};
  if (made) return made;
  throw broker::Outage{fmt::format("librdkafka cannot use the topic {}: {}", in_quotes(name),
                                   rd_kafka_err2str(rd_kafka_last_error()))};
}

bool Client::finds(const std::string& name) const {
  const rd_kafka_metadata_t* metadata = nullptr;
  if (rd_kafka_metadata(get(), 0, topic(name).get(), &metadata, metadata_wait_ms) !=
      RD_KAFKA_RESP_ERR_NO_ERROR) {
    return false;
  }
  const bool found =
      metadata->topic_cnt == 1 && metadata->topics->err == RD_KAFKA_RESP_ERR_NO_ERROR;
  rd_kafka_metadata_destroy(metadata);
  return found;
}

std::optional<std::string> Client::fatal_error() const {
  std::array<char, 512> reason{};
  if (rd_kafka_fatal_error(get(), reason.data(), reason.size()) == RD_KAFKA_RESP_ERR_NO_ERROR) {
    return std::nullopt;
  }
  return fmt::format("librdkafka gave up, so it starts over: {}", reason.data());
}

std::optional<std::string> Client::outage() {
  if (!in_doubt_.exchange(false)) return std::nullopt;
  const rd_kafka_metadata_t* metadata = nullptr;
  const rd_kafka_resp_err_t error =
      rd_kafka_metadata(get(), 0, nullptr, &metadata, metadata_wait_ms);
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
