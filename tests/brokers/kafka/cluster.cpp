// Hosts librdkafka's mock cluster, with as many brokers as its argument says, and is a client of it
// that shares no code with Onceward. It prints the brokers' addresses, and then answers each line
// of JSON on stdin with one on stdout. Bytes are written in hex. cluster.mjs has the commands.

#include <librdkafka/rdkafka.h>
#include <librdkafka/rdkafka_mock.h>

#include <array>
#include <boost/algorithm/hex.hpp>
#include <iostream>
#include <map>
#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

using Json = nlohmann::json;
using Properties = std::map<std::string, std::string>;
template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

constexpr int patience_ms = 50'000;

void check(rd_kafka_resp_err_t error) {
  if (error != RD_KAFKA_RESP_ERR_NO_ERROR) throw std::runtime_error{rd_kafka_err2str(error)};
}

rd_kafka_resp_err_t error_named(const std::string& name) {
  const rd_kafka_err_desc* all = nullptr;
  std::size_t count = 0;
  rd_kafka_get_err_descs(&all, &count);
  for (const rd_kafka_err_desc& each : std::span{all, count}) {
    if (each.name != nullptr && name == each.name) return each.code;
  }
  throw std::runtime_error{"librdkafka has no error " + name};
}

std::optional<std::string> bytes_in(const Json& hex) {
  if (hex.is_null()) return std::nullopt;
  return boost::algorithm::unhex(hex.get<std::string>());
}

Json hex_of(const void* start, std::size_t size) {
  if (start == nullptr) return nullptr;
  return boost::algorithm::hex(std::string{static_cast<const char*>(start), size});
}

void note_failure(rd_kafka_t* /*handle*/, const rd_kafka_message_t* report, void* /*opaque*/) {
  if (report->err != RD_KAFKA_RESP_ERR_NO_ERROR) {
    *static_cast<rd_kafka_resp_err_t*>(report->_private) = report->err;
  }
}

Owned<rd_kafka_t> make_client(rd_kafka_type_t type, const Properties& properties) {
  std::array<char, 512> reason{};
  Owned<rd_kafka_conf_t> conf{rd_kafka_conf_new(), rd_kafka_conf_destroy};
  rd_kafka_conf_set_log_cb(conf.get(), nullptr);
  rd_kafka_conf_set_dr_msg_cb(conf.get(), note_failure);
  for (const auto& [name, value] : properties) {
    if (rd_kafka_conf_set(conf.get(), name.c_str(), value.c_str(), reason.data(), reason.size()) !=
        RD_KAFKA_CONF_OK) {
      throw std::runtime_error{reason.data()};
    }
  }
  rd_kafka_t* const handle = rd_kafka_new(type, conf.get(), reason.data(), reason.size());
  if (handle == nullptr) throw std::runtime_error{reason.data()};
  std::ignore = conf.release();
  return {handle, rd_kafka_destroy};
}

Owned<rd_kafka_topic_t> topic_of(rd_kafka_t* client, const Json& command) {
  const std::string name = command.at("topic");
  return {rd_kafka_topic_new(client, name.c_str(), nullptr), rd_kafka_topic_destroy};
}

Json described(const rd_kafka_message_t& message) {
  Json headers = Json::array();
  rd_kafka_headers_t* list = nullptr;
  if (rd_kafka_message_headers(&message, &list) == RD_KAFKA_RESP_ERR_NO_ERROR) {
    for (std::size_t at = 0; at < rd_kafka_header_cnt(list); ++at) {
      const char* name = nullptr;
      const void* value = nullptr;
      std::size_t size = 0;
      check(rd_kafka_header_get_all(list, at, &name, &value, &size));
      headers.push_back(Json::array({name, hex_of(value, size)}));
    }
  }
  return {{"partition", message.partition},
          {"offset", message.offset},
          {"key", hex_of(message.key, message.key_len)},
          {"body", hex_of(message.payload, message.len)},
          {"headers", headers}};
}

class Cluster {
 public:
  explicit Cluster(int brokers)
      : mock_{rd_kafka_mock_cluster_new(host_.get(), brokers), rd_kafka_mock_cluster_destroy} {
    if (!mock_) throw std::runtime_error{"the mock cluster did not start"};
  }

  [[nodiscard]] std::string brokers() const {
    return rd_kafka_mock_cluster_bootstraps(mock_.get());
  }

  Json obey(const Json& command) {
    const std::string verb = command.at("do");
    if (verb == "read") return read(command);
    if (verb == "committed") return committed(command);
    if (verb == "produce") {
      produce(command);
    } else {
      check(arrange(verb, command));
    }
    return nullptr;
  }

 private:
  rd_kafka_resp_err_t arrange(const std::string& verb, const Json& command) {
    rd_kafka_mock_cluster_t* const mock = mock_.get();
    const std::string name = command.value("name", "");
    const int broker = command.value("broker", 0);
    const int number = command.value("number", 0);
    if (verb == "topic") return rd_kafka_mock_topic_create(mock, name.c_str(), number, 1);
    if (verb == "down") return rd_kafka_mock_broker_set_down(mock, broker);
    if (verb == "up") return rd_kafka_mock_broker_set_up(mock, broker);
    if (verb == "rtt") return rd_kafka_mock_broker_set_rtt(mock, broker, number);
    if (verb == "leader") {
      return rd_kafka_mock_partition_set_leader(mock, name.c_str(), number, broker);
    }
    if (verb == "coordinator") {
      return rd_kafka_mock_coordinator_set(mock, "group", name.c_str(), broker);
    }
    const auto request = static_cast<std::int16_t>(number);
    if (verb == "topic_error") {
      rd_kafka_mock_topic_set_error(mock, name.c_str(), error_named(command.at("error")));
    } else if (verb == "push_errors") {
      std::vector<rd_kafka_resp_err_t> errors;
      for (const Json& each : command.at("errors")) errors.push_back(error_named(each));
      rd_kafka_mock_push_request_errors_array(mock, request, errors.size(), errors.data());
    } else if (verb == "clear_errors") {
      rd_kafka_mock_clear_request_errors(mock, request);
    } else {
      throw std::runtime_error{"there is no command " + verb};
    }
    return RD_KAFKA_RESP_ERR_NO_ERROR;
  }

  [[nodiscard]] Owned<rd_kafka_t> connect(rd_kafka_type_t type, Properties properties) const {
    properties["bootstrap.servers"] = brokers();
    properties["socket.nagle.disable"] = "true";
    return make_client(type, properties);
  }

  void produce(const Json& command) const {
    rd_kafka_resp_err_t failure = RD_KAFKA_RESP_ERR_NO_ERROR;
    const auto client = connect(RD_KAFKA_PRODUCER, command.at("properties"));
    const auto topic = topic_of(client.get(), command);
    for (const Json& message : command.at("messages")) {
      rd_kafka_headers_t* const headers = rd_kafka_headers_new(0);
      for (const auto& [name, hex] : message.at("headers").items()) {
        const auto value = bytes_in(hex);
        rd_kafka_header_add(headers, name.data(), std::ssize(name), value ? value->data() : nullptr,
                            value ? std::ssize(*value) : 0);
      }
      const auto key = bytes_in(message.at("key"));
      const auto body = bytes_in(message.at("body"));
      check(rd_kafka_producev(
          client.get(), RD_KAFKA_VTYPE_RKT, topic.get(), RD_KAFKA_VTYPE_PARTITION,
          message.value("partition", RD_KAFKA_PARTITION_UA), RD_KAFKA_VTYPE_MSGFLAGS,
          RD_KAFKA_MSG_F_COPY, RD_KAFKA_VTYPE_KEY, key ? key->data() : nullptr,
          key ? key->size() : 0, RD_KAFKA_VTYPE_VALUE, body ? body->data() : nullptr,
          body ? body->size() : 0, RD_KAFKA_VTYPE_HEADERS, headers, RD_KAFKA_VTYPE_OPAQUE, &failure,
          RD_KAFKA_VTYPE_END));
    }
    check(rd_kafka_flush(client.get(), patience_ms));
    check(failure);
  }

  [[nodiscard]] Json read(const Json& command) const {
    const auto client =
        connect(RD_KAFKA_CONSUMER, {{"enable.partition.eof", "true"}, {"fetch.wait.max.ms", "10"}});
    const auto topic = topic_of(client.get(), command);
    const Owned<rd_kafka_queue_t> queue{rd_kafka_queue_new(client.get()), rd_kafka_queue_destroy};
    const int partitions = command.at("partitions");
    for (int each = 0; each < partitions; ++each) {
      rd_kafka_consume_start_queue(topic.get(), each, 0, queue.get());
    }
    Json messages = Json::array();
    for (int unread = partitions; unread > 0;) {
      const Owned<rd_kafka_message_t> message{rd_kafka_consume_queue(queue.get(), patience_ms),
                                              rd_kafka_message_destroy};
      if (!message) throw std::runtime_error{"a partition's end did not come"};
      if (message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF) {
        rd_kafka_consume_stop(topic.get(), message->partition);
        --unread;
        continue;
      }
      check(message->err);
      messages.push_back(described(*message));
    }
    return messages;
  }

  Json committed(const Json& command) {
    const std::string group = command.at("group");
    const std::string topic = command.at("topic");
    if (!groups_.contains(group)) {
      groups_.emplace(group, connect(RD_KAFKA_CONSUMER, {{"group.id", group},
                                                         {"enable.auto.commit", "false"},
                                                         {"reconnect.backoff.max.ms", "200"}}));
    }
    const Owned<rd_kafka_topic_partition_list_t> list{rd_kafka_topic_partition_list_new(0),
                                                      rd_kafka_topic_partition_list_destroy};
    rd_kafka_topic_partition_list_add_range(list.get(), topic.c_str(), 0,
                                            command.at("partitions").get<int>() - 1);
    check(rd_kafka_committed(groups_.at(group).get(), list.get(), patience_ms));
    Json offsets = Json::array();
    for (const auto& each : std::span{list->elems, static_cast<std::size_t>(list->cnt)}) {
      offsets.push_back(std::max<std::int64_t>(each.offset, 0));
    }
    return offsets;
  }

  Owned<rd_kafka_t> host_ = make_client(RD_KAFKA_PRODUCER, {});
  Owned<rd_kafka_mock_cluster_t> mock_;
  std::map<std::string, Owned<rd_kafka_t>> groups_;
};

void say(const Json& answer) { std::cout << answer.dump() << '\n' << std::flush; }

}  // namespace

int main(int count, char** arguments) {
  try {
    Cluster cluster{count == 2 ? std::stoi(arguments[1]) : 1};
    say(cluster.brokers());
    for (std::string line; std::getline(std::cin, line);) say(cluster.obey(Json::parse(line)));
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "the cluster's program failed: " << error.what() << '\n';
    return 1;
  }
}
