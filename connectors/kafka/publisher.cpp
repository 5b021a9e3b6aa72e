#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <bit>
#include <onceward/kafka.hpp>

#include "connectors/broker/sending/courier.hpp"
#include "connectors/kafka/client.hpp"

namespace onceward::kafka {
namespace {

using broker::Flights;
using broker::Ticket;

enum class Blame : std::uint8_t {
  batch,    ///< One of the messages that shared the request.
  topic,    ///< Each message to that topic.
  cluster,  ///< None.
};

Blame blame_for(rd_kafka_resp_err_t error) {
  switch (error) {
    case RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE:
    case RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE:
    case RD_KAFKA_RESP_ERR_INVALID_RECORD:
    case RD_KAFKA_RESP_ERR_INVALID_MSG:
    case RD_KAFKA_RESP_ERR_INVALID_MSG_SIZE:
    case RD_KAFKA_RESP_ERR_INVALID_TIMESTAMP:
    case RD_KAFKA_RESP_ERR_POLICY_VIOLATION:
      return Blame::batch;
    case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
    case RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION:
    case RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART:
    case RD_KAFKA_RESP_ERR_UNSUPPORTED_FOR_MESSAGE_FORMAT:
    case RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC:
      return Blame::topic;
    default:
      return Blame::cluster;
  }
}

// The log would hide a name in quotes. A topic has only harmless characters.
std::exception_ptr refusal(rd_kafka_resp_err_t error, std::string_view topic) {
  return std::make_exception_ptr(Error{fmt::format("Kafka refused the message to the topic {}: {}",
                                                   topic, rd_kafka_err2str(error))});
}

/// A producer, and the thread that takes its reports.
class Producer {
 public:
  /// `is_for_singles` says that the settings give each message a batch of its own.
  Producer(const Settings& settings, bool is_for_singles, std::shared_ptr<broker::Monitor> monitor,
           std::shared_ptr<Flights> flights)
      : flights_{std::move(flights)},
        is_for_singles_{is_for_singles},
        client_{RD_KAFKA_PRODUCER, settings, std::move(monitor),
                std::bind_front(&Producer::take, this)} {}

  Client& client() { return client_; }

  void send(const broker::Parcel& parcel, const broker::MessageHeaders& headers) {
    const auto& [pending, topic] = *parcel.cargo;
    const Event& event = pending.event();
    const char* const key = event.key ? event.key->data() : nullptr;
    const Topic handle = client_.topic(topic);
    rd_kafka_headers_t* const list = rd_kafka_headers_new(headers.size());
    for (const auto& [name, value] : headers) {
      rd_kafka_header_add(list, name.data(), std::ssize(name), value.data(), std::ssize(value));
    }
    const rd_kafka_resp_err_t error = rd_kafka_producev(
        client_.get(), RD_KAFKA_VTYPE_RKT, handle.get(), RD_KAFKA_VTYPE_MSGFLAGS,
        RD_KAFKA_MSG_F_COPY, RD_KAFKA_VTYPE_KEY, key, event.key ? event.key->size() : 0,
        RD_KAFKA_VTYPE_VALUE, event.payload.data(), event.payload.size(), RD_KAFKA_VTYPE_HEADERS,
        list, RD_KAFKA_VTYPE_OPAQUE, std::bit_cast<void*>(parcel.ticket), RD_KAFKA_VTYPE_END);
    if (error == RD_KAFKA_RESP_ERR_NO_ERROR) return;
    rd_kafka_headers_destroy(list);
    if (error == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE) {
      flights_->refuse(parcel.ticket,
                       std::make_exception_ptr(PermanentError{
                           "the message is larger than the property message.max.bytes, which is "
                           "1000000 unless set; raise that and the topic's limit, and then requeue "
                           "the event"}));
    } else if (blame_for(error) == Blame::topic) {
      flights_->refuse(parcel.ticket, refusal(error, topic));
    } else {
      flights_->bounce(parcel.ticket, client_.fatal_error().value_or(rd_kafka_err2str(error)));
    }
  }

 private:
  void take(const rd_kafka_message_t& report) const {
    const auto ticket = std::bit_cast<Ticket>(report._private);
    if (report.err == RD_KAFKA_RESP_ERR_NO_ERROR) {
      // librdkafka also reports success, with no offset, for a batch that failed if a later one was
      // stored. That proves nothing, as a broker takes any batch as the first of a new producer.
      if (report.offset == RD_KAFKA_OFFSET_INVALID) {
        flights_->bounce(ticket, {});
      } else {
        flights_->acknowledge(ticket);
      }
      return;
    }
    const std::string_view topic = rd_kafka_topic_name(report.rkt);
    const Blame blame = blame_for(report.err);
    if (blame == Blame::cluster) {
      // The producer that follows this one sends it again.
      if (client_.fatal_error()) return;
      flights_->put_off(ticket, fmt::format("Kafka did not store a message to the topic {}: {}",
                                            topic, rd_kafka_err2str(report.err)));
    } else if (blame == Blame::batch && !is_for_singles_) {
      flights_->resend_alone(ticket);
    } else {
      flights_->refuse(ticket, refusal(report.err, topic));
    }
  }

  void poll(const std::stop_token& stop) const {
    constexpr int longest_wait_ms = 100;
    while (!stop.stop_requested()) rd_kafka_poll(client_.get(), longest_wait_ms);
  }

  std::shared_ptr<Flights> flights_;
  bool is_for_singles_;
  Client client_;
  std::jthread polling_{std::bind_front(&Producer::poll, this)};
};

/// Kafka refuses a batch as a whole. Its messages then go through a second producer, one at a time.
class ProducerLink final : public broker::Link {
 public:
  ProducerLink(Settings settings, broker::Envelope envelope,
               std::shared_ptr<broker::Monitor> monitor, std::shared_ptr<Flights> flights)
      : settings_{std::move(settings)},
        envelope_{std::move(envelope)},
        monitor_{std::move(monitor)},
        flights_{std::move(flights)} {}

  void connect() override {
    if (!batches_) start_over();
    check_connection();
  }

  void check_connection() override {
    // The new producer connects even if it is about to fail in the same way. So only a message that
    // gets through shows that the trouble is over.
    if (const auto error = batches_->client().fatal_error()) {
      monitor_->hitch(*error);
      broker::rest({}, Duration{500});
      start_over();
    }
    if (const auto outage = batches_->client().outage()) throw broker::Outage{*outage};
  }

  void send(const broker::Parcel& parcel) override {
    (parcel.alone ? singles() : *batches_)
        .send(parcel, envelope_.headers_of(parcel.cargo->pending.event()));
  }

 private:
  void start_over() {
    batches_.reset();
    singles_.reset();
    flights_->resend_all();
    batches_ = std::make_unique<Producer>(settings_, false, monitor_, flights_);
  }

  // An idempotent producer pauses after each refusal. A key's order needs none, as the relay has
  // only one of its events in flight.
  Producer& singles() {
    if (!singles_) {
      singles_ = std::make_unique<Producer>(
          settings_.with("batch.num.messages", "1").with("enable.idempotence", "false"), true,
          monitor_, flights_);
    }
    return *singles_;
  }

  Settings settings_;
  broker::Envelope envelope_;
  std::shared_ptr<broker::Monitor> monitor_;
  std::shared_ptr<Flights> flights_;
  std::unique_ptr<Producer> batches_;
  std::unique_ptr<Producer> singles_;
};

Settings settings_of(const Options& options) {
  const auto share_of_timeout = [&](int tenths) {
    return std::to_string(
        std::clamp<Duration>(options.timeout * tenths / 10, Duration{100}, std::chrono::minutes{15})
            .count());
  };
  return {options.brokers,
          {{"acks", "all"},
           {"enable.idempotence", "true"},
           {"partitioner", "murmur2_random"},
           {"linger.ms", "1"},
           {"message.timeout.ms", share_of_timeout(6)},
           // A message to a topic that is missing must fail as that, and not pass for an outage.
           {"topic.metadata.propagation.max.ms", share_of_timeout(2)}},
          options.properties,
          options.secret_properties};
}

broker::Route route_of(const Options& options) { return {options.topic, "topic", topic_defect}; }

broker::Envelope envelope_of(const Options& options) {
  return {options.format, options.source, attribute_prefix};
}

std::shared_ptr<broker::Courier> courier_for(const Options& options) {
  validate(options);
  const Settings settings = settings_of(options);
  const auto monitor = std::make_shared<broker::Monitor>(
      broker::Status{options.name, "kafka", broker::Status::Role::publisher}, settings.secrets(),
      options.log_sink);
  return std::make_shared<broker::Courier>(
      route_of(options), monitor,
      [settings, envelope = envelope_of(options), monitor](std::shared_ptr<Flights> flights) {
        return std::make_unique<ProducerLink>(settings, envelope, monitor, std::move(flights));
      });
}

}  // namespace

void validate(const Options& options) {
  route_of(options).validate();
  envelope_of(options).validate();
  check_fit(RD_KAFKA_PRODUCER, settings_of(options));
}

Publisher::Publisher(const Options& options) : broker::Publisher{courier_for(options)} {}

}  // namespace onceward::kafka
