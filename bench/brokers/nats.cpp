#include <nats/nats.h>

#include <csignal>
#include <onceward/nats.hpp>
#include <sstream>
#include <thread>

#include "bench/brokers/broker.hpp"
#include "bench/folder.hpp"
#include "bench/sample.hpp"
#include "bench/workloads/program.hpp"

namespace onceward::bench {
namespace {

constexpr const char* stream_name = "ONCEWARD_BENCH";
constexpr std::int64_t nats_patience_ms = 30'000;

void must(natsStatus status, const char* what) {
  if (status == NATS_OK) return;
  throw std::runtime_error{std::string{"NATS: cannot "} + what + ": " + natsStatus_GetText(status)};
}

std::string nats_server_path() {
  const char* const path = std::getenv("PATH");
  // Debian keeps it off an ordinary user's PATH.
  std::istringstream folders{std::string{path != nullptr ? path : ""} + ":/usr/sbin"};
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (std::filesystem::exists(folder + "/nats-server")) return folder + "/nats-server";
  }
  throw std::runtime_error{"this workload starts nats-server; install that"};
}

/// A connection.
class JetStream {
 public:
  explicit JetStream(const std::string& url) {
    natsConnection* connection = nullptr;
    must(natsConnection_ConnectTo(&connection, url.c_str()), "connect");
    connection_.reset(connection);
    jsOptions options;
    jsOptions_Init(&options);
    options.Wait = options.PublishAsync.StallWait = nats_patience_ms;
    options.PublishAsync.MaxPending = broker::concurrency;
    jsCtx* context = nullptr;
    must(natsConnection_JetStream(&context, connection, &options), "use JetStream");
    context_.reset(context);
  }

  [[nodiscard]] jsCtx* context() const { return context_.get(); }

 private:
  std::unique_ptr<natsConnection, decltype(&natsConnection_Destroy)> connection_{
      nullptr, natsConnection_Destroy};
  std::unique_ptr<jsCtx, decltype(&jsCtx_Destroy)> context_{nullptr, jsCtx_Destroy};
};

class NatsBroker final : public Broker {
 public:
  explicit NatsBroker(const Settings& settings) : url_{settings.broker.value_or("")} {
    if (!settings.broker) start("-1");
    clear();
  }

  broker::Publisher publisher() override { return nats::Publisher{{.url = url_}}; }

  Clock::duration publish_by_hand(std::span<const Message> messages) override {
    const JetStream link{url_};
    send_all(link, messages.first(1));
    const Clock::time_point began = Clock::now();
    send_all(link, messages.subspan(1));
    return Clock::now() - began;
  }

  std::int64_t stored() override {
    jsStreamInfo* info = nullptr;
    must(js_GetStreamInfo(&info, JetStream{url_}.context(), stream_name, nullptr, nullptr),
         "count the stream's messages");
    const auto messages = static_cast<std::int64_t>(info->State.Msgs);
    jsStreamInfo_Destroy(info);
    return messages;
  }

  void clear() override {
    const JetStream link{url_};
    const natsStatus deleted = js_DeleteStream(link.context(), stream_name, nullptr, nullptr);
    if (deleted != NATS_NOT_FOUND) must(deleted, "delete the stream ONCEWARD_BENCH");
    const char* subject = subject_.c_str();
    jsStreamConfig config;
    jsStreamConfig_Init(&config);
    config.Name = stream_name;
    config.Subjects = &subject;
    config.SubjectsLen = 1;
    config.Storage = js_FileStorage;
    must(js_AddStream(nullptr, link.context(), &config, nullptr, nullptr),
         "make a stream with the subject events.onceward_bench.sample");
  }

  [[nodiscard]] std::string subscriber_lines() const override {
    return toml_line("type", "nats") + toml_line("url", url_);
  }

  [[nodiscard]] std::string source_lines() const override {
    return subscriber_lines() + toml_line("stream", stream_name);
  }

  bool is_read() override {
    const std::string consumer = "onceward-" + std::string{own_slice};
    jsConsumerInfo* info = nullptr;
    const natsStatus status = js_GetConsumerInfo(&info, JetStream{url_}.context(), stream_name,
                                                 consumer.c_str(), nullptr, nullptr);
    const bool read = status == NATS_OK && info->NumPending == 0 && info->NumAckPending == 0;
    jsConsumerInfo_Destroy(info);
    return read;
  }

  void disturb(std::uint64_t turn, Duration outage) override {
    server_.value().child().end(turn % 2 == 0 ? SIGKILL : SIGTERM);
    std::this_thread::sleep_for(outage);
    start(url_.substr(url_.rfind(':') + 1));
  }

 private:
  void start(const std::string& port) {
    server_.emplace(std::vector<std::string>{nats_server_path(), "--addr", "127.0.0.1", "--port",
                                             port, "--jetstream", "--store_dir", storage_.path()});
    url_ = "nats://127.0.0.1:" + std::to_string(server_->await_port(
                                     "client connections on 127.0.0.1:", "Server is ready"));
  }

  void send_all(const JetStream& link, std::span<const Message> messages) const {
    for (const Message& each : messages) {
      natsMsg* message = nullptr;
      must(natsMsg_Create(&message, subject_.c_str(), nullptr, each.payload.data(),
                          static_cast<int>(each.payload.size())),
           "make a message");
      natsMsgHeader_Set(message, "Nats-Msg-Id", each.idempotency_key.c_str());
      natsMsgHeader_Set(message, "id", each.id.c_str());
      natsMsgHeader_Set(message, "type", tag_.c_str());
      const natsStatus status = js_PublishMsgAsync(link.context(), &message, nullptr);
      // It is null by now, unless the library refused it.
      natsMsg_Destroy(message);
      must(status, "publish");
    }
    jsPubOptions waiting;
    jsPubOptions_Init(&waiting);
    waiting.MaxWait = nats_patience_ms;
    must(js_PublishAsyncComplete(link.context(), &waiting), "get every acknowledgement");
  }

  std::string tag_{Sample::tag};
  std::string subject_ = "events." + tag_;
  std::string url_;
  Folder storage_;
  std::optional<Program> server_;
};

}  // namespace

std::unique_ptr<Broker> nats_broker(const Settings& settings) {
  return std::make_unique<NatsBroker>(settings);
}

}  // namespace onceward::bench
