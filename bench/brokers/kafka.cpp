#include <librdkafka/rdkafka.h>
#include <librdkafka/rdkafka_mock.h>
#include <printf.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <onceward/kafka.hpp>
#include <thread>

#include "bench/brokers/broker.hpp"
#include "bench/sample.hpp"
#include "bench/workloads/program.hpp"

namespace onceward::bench {
namespace {

constexpr int mock_brokers = 3;
constexpr int mock_partitions = 12;
constexpr int kafka_patience_ms = 10'000;

/// The protocol's numbers for requests.
constexpr std::int16_t produce_request = 0;
constexpr std::int16_t fetch_request = 1;
constexpr std::int16_t commit_request = 8;

using KafkaClient = std::unique_ptr<rd_kafka_t, decltype(&rd_kafka_destroy)>;
using Offsets = std::unique_ptr<rd_kafka_topic_partition_list_t,
                                decltype(&rd_kafka_topic_partition_list_destroy)>;

void must(rd_kafka_resp_err_t error, const char* what) {
  if (error == RD_KAFKA_RESP_ERR_NO_ERROR) return;
  throw std::runtime_error{std::string{"Kafka: cannot "} + what + ": " + rd_kafka_err2str(error)};
}

/// A producer's reports lower the count at `in_flight`.
KafkaClient kafka_client(rd_kafka_type_t type, const kafka::Properties& properties,
                         int* in_flight = nullptr) {
  std::array<char, 512> reason{};
  std::unique_ptr<rd_kafka_conf_t, decltype(&rd_kafka_conf_destroy)> conf{rd_kafka_conf_new(),
                                                                          rd_kafka_conf_destroy};
  for (const auto& [name, value] : properties) {
    if (rd_kafka_conf_set(conf.get(), name.c_str(), value.c_str(), reason.data(), reason.size()) !=
        RD_KAFKA_CONF_OK) {
      throw std::runtime_error{reason.data()};
    }
  }
  rd_kafka_conf_set_log_cb(conf.get(), nullptr);
  rd_kafka_conf_set_opaque(conf.get(), in_flight);
  rd_kafka_conf_set_dr_msg_cb(conf.get(), [](rd_kafka_t*, const rd_kafka_message_t*, void* count) {
    --*static_cast<int*>(count);
  });
  KafkaClient client{rd_kafka_new(type, conf.get(), reason.data(), reason.size()),
                     rd_kafka_destroy};
  if (!client) throw std::runtime_error{reason.data()};
  [[maybe_unused]] const auto* const clients_own = conf.release();
  return client;
}

/// The mock prints a member's address with `%p` to make its id, so a new member can get the id of
/// one that has expired. When that one comes back, the mock aborts. This has `%p` print a new
/// number each time, so that ids are unique, as a real broker's are.
void make_member_ids_unique() {
  register_printf_specifier(
      'p',
      [](FILE* out, const printf_info*, const void* const*) {
        static std::atomic<std::uint64_t> printed;
        const std::string id = std::to_string(++printed);
        return static_cast<int>(std::fwrite(id.data(), 1, id.size(), out));
      },
      [](const printf_info*, std::size_t room, int* types, int*) {
        if (room > 0) *types = PA_POINTER;
        return 1;
      });
}

class KafkaBroker final : public Broker {
 public:
  explicit KafkaBroker(const Settings& settings) : address_{settings.broker.value_or("")} {
    if (!settings.broker) {
      make_member_ids_unique();
      mock_host_ = kafka_client(RD_KAFKA_PRODUCER, {});
      mock_.reset(rd_kafka_mock_cluster_new(mock_host_.get(), mock_brokers));
      if (!mock_) throw std::runtime_error{"cannot start librdkafka's mock cluster"};
      must(rd_kafka_mock_topic_create(mock_.get(), topic_.c_str(), mock_partitions, mock_brokers),
           "make the topic");
      address_ = rd_kafka_mock_cluster_bootstraps(mock_.get());
    }
    (void)ends(observer());
  }

  broker::Publisher publisher() override { return kafka::Publisher{{.brokers = address_}}; }

  Clock::duration publish_by_hand(std::span<const Message> messages) override {
    int in_flight = 0;
    const KafkaClient producer = kafka_client(RD_KAFKA_PRODUCER,
                                              {{"bootstrap.servers", address_},
                                               {"acks", "all"},
                                               {"enable.idempotence", "true"},
                                               {"partitioner", "murmur2_random"},
                                               {"linger.ms", "1"},
                                               {"socket.nagle.disable", "true"},
                                               {"message.timeout.ms", "30000"}},
                                              &in_flight);
    send_all(producer, messages.first(1), in_flight);
    const Clock::time_point began = Clock::now();
    send_all(producer, messages.subspan(1), in_flight);
    return Clock::now() - began;
  }

  std::int64_t stored() override { return sum_of(ends(observer())); }

  // A log is as quick to append to at any length.
  void clear() override {}

  [[nodiscard]] std::string subscriber_lines() const override {
    return toml_line("type", "kafka") + toml_line("brokers", address_);
  }

  // The mock holds an empty fetch for its whole wait, and a rebalance for most of a session.
  // It holds the first to join an empty group for 3 s, and never answers if the session ends
  // sooner.
  [[nodiscard]] std::string source_lines() const override {
    return subscriber_lines() + toml_line("topics", topic_) + "[source.properties]\n" +
           toml_line("'session.timeout.ms'", "3200") + toml_line("'heartbeat.interval.ms'", "200") +
           toml_line("'fetch.wait.max.ms'", "10");
  }

  bool is_read() override {
    const KafkaClient client = observer();
    const Offsets offsets = ends(client);
    const std::int64_t messages = sum_of(offsets);
    must(rd_kafka_committed(client.get(), offsets.get(), kafka_patience_ms),
         "read the group's offsets");
    return sum_of(offsets) == messages;
  }

  // One broker goes down and its partitions move, or all go down. Requests fail before and after.
  void disturb(std::uint64_t turn, Duration outage) override {
    const int victim = static_cast<int>(turn % mock_brokers) + 1;
    const auto set_brokers = [&](auto set) {
      for (int id = 1; id <= mock_brokers; ++id) {
        if (id == victim || turn % 2 == 1) must(set(mock_.get(), id), "stop or start a broker");
      }
    };
    for (const std::int16_t request : {produce_request, fetch_request, commit_request}) {
      rd_kafka_mock_push_request_errors(
          mock_.get(), request, 4,
          request == commit_request ? RD_KAFKA_RESP_ERR_NOT_COORDINATOR
                                    : RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION,
          RD_KAFKA_RESP_ERR_REQUEST_TIMED_OUT, RD_KAFKA_RESP_ERR__TRANSPORT,
          request == produce_request ? RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS_AFTER_APPEND
                                     : RD_KAFKA_RESP_ERR_UNKNOWN);
    }
    set_brokers(rd_kafka_mock_broker_set_down);
    for (int partition = 0; partition < mock_partitions; ++partition) {
      const int heir = (victim + partition % (mock_brokers - 1)) % mock_brokers + 1;
      must(rd_kafka_mock_partition_set_leader(mock_.get(), topic_.c_str(), partition, heir),
           "move a leader");
    }
    std::this_thread::sleep_for(outage);
    set_brokers(rd_kafka_mock_broker_set_up);
  }

 private:
  /// It joins no group. A new one knows no leader that is out of date.
  [[nodiscard]] KafkaClient observer() const {
    return kafka_client(RD_KAFKA_CONSUMER, {{"bootstrap.servers", address_},
                                            {"group.id", "onceward-" + std::string{own_slice}},
                                            {"enable.auto.commit", "false"}});
  }

  /// The high watermarks.
  [[nodiscard]] Offsets ends(const KafkaClient& client) const {
    const rd_kafka_metadata_t* metadata = nullptr;
    must(rd_kafka_metadata(client.get(), 1, nullptr, &metadata, kafka_patience_ms), "list topics");
    Offsets offsets{rd_kafka_topic_partition_list_new(0), rd_kafka_topic_partition_list_destroy};
    for (const auto& topic : std::span{metadata->topics, metadata->topics + metadata->topic_cnt}) {
      for (int at = 0; topic.topic == topic_ && at < topic.partition_cnt; ++at) {
        rd_kafka_topic_partition_list_add(offsets.get(), topic.topic, at)->offset =
            RD_KAFKA_OFFSET_END;
      }
    }
    rd_kafka_metadata_destroy(metadata);
    if (offsets->cnt == 0) throw std::runtime_error{"Kafka has no topic " + topic_ + "; create it"};
    must(rd_kafka_offsets_for_times(client.get(), offsets.get(), kafka_patience_ms),
         "read the watermarks");
    return offsets;
  }

  static std::int64_t sum_of(const Offsets& offsets) {
    std::int64_t sum = 0;
    for (const auto& each : std::span{offsets->elems, offsets->elems + offsets->cnt}) {
      must(each.err, "read a partition's offset");
      sum += std::max<std::int64_t>(each.offset, 0);
    }
    return sum;
  }

  void send_all(const KafkaClient& producer, std::span<const Message> messages,
                int& in_flight) const {
    constexpr int longest_wait_ms = 100;
    for (const Message& each : messages) {
      while (in_flight == broker::concurrency) rd_kafka_poll(producer.get(), longest_wait_ms);
      must(rd_kafka_producev(producer.get(), RD_KAFKA_VTYPE_TOPIC, topic_.c_str(),
                             RD_KAFKA_VTYPE_VALUE, each.payload.data(), each.payload.size(),
                             RD_KAFKA_VTYPE_HEADER, "id", each.id.data(), std::ssize(each.id),
                             RD_KAFKA_VTYPE_HEADER, "type", tag_.data(), std::ssize(tag_),
                             RD_KAFKA_VTYPE_END),
           "publish");
      ++in_flight;
    }
    while (in_flight > 0) rd_kafka_poll(producer.get(), longest_wait_ms);
  }

  std::string tag_{Sample::tag};
  std::string topic_ = "outbox.event." + tag_;
  std::string address_;
  KafkaClient mock_host_{nullptr, rd_kafka_destroy};
  std::unique_ptr<rd_kafka_mock_cluster_t, decltype(&rd_kafka_mock_cluster_destroy)> mock_{
      nullptr, rd_kafka_mock_cluster_destroy};
};

}  // namespace

std::unique_ptr<Broker> kafka_broker(const Settings& settings) {
  return std::make_unique<KafkaBroker>(settings);
}

}  // namespace onceward::bench
