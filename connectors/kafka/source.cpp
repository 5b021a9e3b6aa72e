#include <regex.h>
#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <map>
#include <onceward/kafka.hpp>
#include <onceward/wording.hpp>
#include <span>

#include "connectors/broker/receiving/reader.hpp"
#include "connectors/kafka/client.hpp"

namespace onceward::kafka {
namespace {

using Partitions = std::unique_ptr<rd_kafka_topic_partition_list_t,
                                   decltype(&rd_kafka_topic_partition_list_destroy)>;
using Record = std::unique_ptr<rd_kafka_message_t, decltype(&rd_kafka_message_destroy)>;

Partitions no_partitions() {
  return {rd_kafka_topic_partition_list_new(0), rd_kafka_topic_partition_list_destroy};
}

std::string bytes_at(const void* start, std::size_t size) {
  return {static_cast<const char*>(start), size};
}

broker::MessageHeaders headers_in(const rd_kafka_message_t& record) {
  broker::MessageHeaders headers;
  rd_kafka_headers_t* list = nullptr;
  if (rd_kafka_message_headers(&record, &list) != RD_KAFKA_RESP_ERR_NO_ERROR) return headers;
  const char* given = nullptr;
  const void* value = nullptr;
  std::size_t size = 0;
  for (std::size_t at = 0;
       rd_kafka_header_get_all(list, at, &given, &value, &size) == RD_KAFKA_RESP_ERR_NO_ERROR;
       ++at) {
    if (value == nullptr) continue;
    std::string name = given;
    if (name.starts_with(attribute_prefix))
      name.replace(0, attribute_prefix.size(), broker::attribute_prefix);
    headers.emplace_back(std::move(name), bytes_at(value, size));
  }
  return headers;
}

broker::Message message_of(const rd_kafka_message_t& record) {
  const std::string topic = rd_kafka_topic_name(record.rkt);
  return {.channel = topic,
          .place = fmt::format("offset {} of partition {} of the topic {}", record.offset,
                               record.partition, topic),
          .time = rd_kafka_message_timestamp(&record, nullptr),
          .key = record.key != nullptr ? std::optional{bytes_at(record.key, record.key_len)}
                                       : std::nullopt,
          .headers = headers_in(record),
          // A tombstone has no body, and says that its key was deleted.
          .body = record.payload != nullptr ? bytes_at(record.payload, record.len) : "null"};
}

/// An error of a fetch has an offset.
bool tells_of_missing_topic(const rd_kafka_message_t& record) {
  return record.rkt != nullptr && record.offset == RD_KAFKA_OFFSET_INVALID &&
         (record.err == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART ||
          record.err == RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC ||
          record.err == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED);
}

/// librdkafka commits the offsets that `confirm` has noted: now and then, before it gives up a
/// partition, and when it closes. Whoever gets a partition starts from there.
class GroupFeed final : public broker::Feed {
 public:
  GroupFeed(const Settings& settings, const std::vector<std::string>& topics,
            const std::shared_ptr<broker::Monitor>& monitor)
      : monitor_{monitor}, client_{RD_KAFKA_CONSUMER, settings, monitor} {
    rd_kafka_poll_set_consumer(client_.get());
    const Partitions wanted = no_partitions();
    for (const std::string& topic : topics) {
      rd_kafka_topic_partition_list_add(wanted.get(), topic.c_str(), RD_KAFKA_PARTITION_UA);
    }
    const rd_kafka_resp_err_t error = rd_kafka_subscribe(client_.get(), wanted.get());
    if (error != RD_KAFKA_RESP_ERR_NO_ERROR) {
      throw broker::Outage{
          fmt::format("cannot subscribe to the topics: {}", rd_kafka_err2str(error))};
    }
  }

  broker::Batch next(const std::stop_token& /*stop*/) override {
    constexpr int longest_wait_ms = 100;
    broker::Batch batch;
    while (!batch.full()) {
      const Record record{
          rd_kafka_consumer_poll(client_.get(), batch.empty() ? longest_wait_ms : 0),
          rd_kafka_message_destroy};
      if (!record) break;
      if (record->err != RD_KAFKA_RESP_ERR_NO_ERROR) {
        note_error(*record);
        break;
      }
      next_offsets_[{rd_kafka_topic_name(record->rkt), record->partition}] = record->offset + 1;
      batch.add(message_of(*record));
    }
    if (const auto error = client_.fatal_error()) throw broker::Outage{*error};
    if (broker::Clock::now() >= review_at_) review();
    return batch;
  }

  // It fails for a partition that has gone to another worker, who then gets repeats.
  void confirm() override {
    const Partitions offsets = no_partitions();
    for (const auto& [partition, offset] : std::exchange(next_offsets_, {})) {
      rd_kafka_topic_partition_list_add(offsets.get(), partition.first.c_str(), partition.second)
          ->offset = offset;
    }
    rd_kafka_offsets_store(client_.get(), offsets.get());
  }

 private:
  void note_error(const rd_kafka_message_t& record) {
    // The second follows from a slow database, and this poll has the worker join its group again.
    if (record.err == RD_KAFKA_RESP_ERR__PARTITION_EOF ||
        record.err == RD_KAFKA_RESP_ERR__MAX_POLL_EXCEEDED) {
      return;
    }
    std::string complaint = fmt::format("Kafka says: {}", rd_kafka_message_errstr(&record));
    if (tells_of_missing_topic(record)) {
      missing_topics_[rd_kafka_topic_name(record.rkt)] = std::move(complaint);
      return;
    }
    if (has_joined()) monitor_->hitch(complaint);
    complaint_ = std::move(complaint);
  }

  void review() {
    using State = broker::Status::State;
    const bool is_member = has_joined();
    const std::optional<std::string> trouble = find_trouble(is_member);
    // To look for a topic holds up the reading of the others.
    review_at_ = broker::Clock::now() + Duration{missing_topics_.empty() ? 250 : 1000};
    if (trouble) monitor_->outage(*trouble);
    if (trouble || !is_member) return;
    rd_kafka_topic_partition_list_t* assigned = nullptr;
    if (rd_kafka_assignment(client_.get(), &assigned) != RD_KAFKA_RESP_ERR_NO_ERROR) return;
    const Partitions partitions{assigned, rd_kafka_topic_partition_list_destroy};
    monitor_->connected(partitions->cnt > 0 ? State::working : State::standby);
    monitor_->set_lag(lag_of(*partitions));
  }

  [[nodiscard]] bool has_joined() const {
    char* const id = rd_kafka_memberid(client_.get());
    const bool has_id = id != nullptr && *id != '\0';
    rd_kafka_mem_free(client_.get(), id);
    return has_id;
  }

  std::optional<std::string> find_trouble(bool is_member) {
    constexpr std::chrono::seconds time_to_join{5};
    if (is_member) {
      outside_since_.reset();
      complaint_.clear();
    }
    if (auto outage = client_.outage()) return outage;
    // A pattern that matches nothing is a trouble only if there is nothing else to join for.
    std::erase_if(missing_topics_, [&](const auto& each) {
      return each.first.starts_with('^') ? is_member : client_.finds(each.first);
    });
    if (!missing_topics_.empty()) return missing_topics_.begin()->second;
    if (is_member) return std::nullopt;
    if (!outside_since_) outside_since_ = broker::Clock::now();
    if (broker::Clock::now() < *outside_since_ + time_to_join) return std::nullopt;
    return "the source cannot join its consumer group. " +
           (complaint_.empty() ? "The group's coordinator does not answer" : complaint_);
  }

  /// It asks no broker.
  std::int64_t lag_of(rd_kafka_topic_partition_list_t& partitions) const {
    rd_kafka_position(client_.get(), &partitions);
    std::int64_t lag = 0;
    for (const auto& each : std::span{partitions.elems, static_cast<std::size_t>(partitions.cnt)}) {
      std::int64_t first = 0;
      std::int64_t end = 0;
      rd_kafka_get_watermark_offsets(client_.get(), each.topic, each.partition, &first, &end);
      if (each.offset >= 0) lag += std::max<std::int64_t>(end - each.offset, 0);
    }
    return lag;
  }

  std::shared_ptr<broker::Monitor> monitor_;
  Client client_;
  std::map<std::pair<std::string, std::int32_t>, std::int64_t> next_offsets_;
  /// What Kafka said of each. librdkafka tells only once of a topic that is missing or forbidden.
  std::map<std::string, std::string> missing_topics_;
  std::string complaint_;  ///< The last other one, since the worker was last seen in its group.
  std::optional<broker::Clock::time_point> outside_since_;
  broker::Clock::time_point review_at_;
};

// librdkafka hands a pattern to regcomp too, but only once the source is running.
std::optional<std::string> subscription_defect(const std::string& topic) {
  if (!topic.starts_with('^')) {
    return topic.find('*') == std::string::npos ? topic_defect(topic)
                                                : "has a *; start a regular expression with ^";
  }
  regex_t pattern;
  if (regcomp(&pattern, topic.c_str(), REG_EXTENDED | REG_NOSUB) != 0)
    return "is no valid regular expression";
  regfree(&pattern);
  return std::nullopt;
}

Settings settings_of(const SourceOptions& options) {
  return {options.brokers,
          {{"group.id", group_of(options)},
           {"enable.auto.offset.store", "false"},
           {"auto.commit.interval.ms", "250"},
           {"auto.offset.reset", "earliest"},
           {"check.crcs", "true"},
           // How long the partitions of a worker that was killed stay unread.
           {"session.timeout.ms", "10000"},
           {"heartbeat.interval.ms", "1000"},
           {"queued.max.messages.kbytes", "16384"},
           {"queued.min.messages", "20000"}},
          options.properties,
          options.secret_properties};
}

std::shared_ptr<broker::Reader> reader_for(const AnyStore& store, const SourceOptions& options) {
  validate(options);
  const Settings settings = settings_of(options);
  const auto monitor = std::make_shared<broker::Monitor>(
      broker::Status{options.name, "kafka", broker::Status::Role::source}, settings.secrets(),
      options.log_sink);
  return std::make_shared<broker::Reader>(
      store, monitor, [settings, topics = options.topics, monitor] {
        return std::make_unique<GroupFeed>(settings, topics, monitor);
      });
}

}  // namespace

std::string group_of(const SourceOptions& options) {
  return options.group.value_or("onceward-" + options.name);
}

void validate(const SourceOptions& options) {
  broker::validate_source_name(options.name);
  if (options.topics.empty()) throw InvalidInput{"there are no topics; give at least one"};
  for (const std::string& topic : options.topics) {
    if (const auto defect = subscription_defect(topic)) {
      throw InvalidInput{fmt::format("the topic {} {}", in_quotes(topic), *defect)};
    }
    if (std::ranges::count(options.topics, topic) > 1) {
      throw InvalidInput{fmt::format("the topic {} is given twice; remove one", in_quotes(topic))};
    }
  }
  if (options.group == "") throw InvalidInput{"the group is empty; give a name, or leave it out"};
  check_fit(RD_KAFKA_CONSUMER, settings_of(options));
}

Source::Source(const AnyStore& store, const SourceOptions& options)
    : broker::Source{reader_for(store, options)} {}

}  // namespace onceward::kafka
