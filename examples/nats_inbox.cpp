// An inbox for a broker. JetStream delivers a message again when its acknowledgement is lost, and
// `once` applies it one time.
//
// Usage: scripts/with-nats nats_inbox    (or: nats_inbox NATS_URL)

#include <nats/nats.h>

#include <memory>
#include <onceward/sqlite.hpp>
#include <stdexcept>
#include <string>

#include "examples/example.hpp"

namespace {

using namespace std::chrono_literals;

void require(natsStatus status) {
  if (status != NATS_OK)
    throw std::runtime_error{std::string{"NATS: "} + natsStatus_GetText(status)};
}

/// Owns what `create` makes, where that is a call of the C client with its result first.
template <class T, class... Parameters, class... Arguments>
auto make(void (*destroy)(T*), natsStatus (*create)(T**, Parameters...), Arguments... arguments) {
  T* made = nullptr;
  require(create(&made, arguments...));
  return std::unique_ptr<T, void (*)(T*)>{made, destroy};
}

/// Commits the message's receipt and its effect together. Acknowledge it only after this returns.
onceward::Verdict apply(onceward::sqlite::Store& store, natsMsg* message) {
  // A message keeps its place in the stream on every delivery.
  const auto meta = make(jsMsgMetaData_Destroy, natsMsg_GetMetaData, message);
  const std::string key = std::string{meta->Stream} + ":" + std::to_string(meta->Sequence.Stream);
  const auto deposit = nlohmann::json::parse(
      std::string_view{natsMsg_GetData(message), std::size_t(natsMsg_GetDataLength(message))});

  return store.once("wallet.deposits", key, [&](auto& tx) {
    example::execute(tx.db(), "UPDATE wallet SET cents = cents + ?",
                     deposit.at("cents").get<int>());
  });
}

void publish_deposit(jsCtx* jetstream) {
  jsStreamConfig stream;
  require(jsStreamConfig_Init(&stream));
  stream.Name = "deposits";
  stream.Storage = js_MemoryStorage;
  require(js_AddStream(nullptr, jetstream, &stream, nullptr, nullptr));

  const std::string body = R"({"cents":2500})";
  require(js_Publish(nullptr, jetstream, "deposits", body.data(), static_cast<int>(body.size()),
                     nullptr, nullptr));
}

void nats_inbox(const char* url) {
  auto store = onceward::sqlite::open("wallet.db");
  store.transact([](auto& tx) { tx.db().exec("CREATE TABLE wallet AS SELECT 0 AS cents"); });

  const auto connection = make(natsConnection_Destroy, natsConnection_ConnectTo, url);
  const auto jetstream = make(jsCtx_Destroy, natsConnection_JetStream, connection.get(), nullptr);
  publish_deposit(jetstream.get());

  jsSubOptions options;
  require(jsSubOptions_Init(&options));
  options.Config.AckPolicy = js_AckExplicit;
  options.Config.AckWait = std::chrono::nanoseconds{250ms}.count();
  const auto subscription = make(natsSubscription_Destroy, js_SubscribeSync, jetstream.get(),
                                 "deposits", nullptr, &options, nullptr);
  const auto receive = [&] {
    return make(natsMsg_Destroy, natsSubscription_NextMsg, subscription.get(),
                std::chrono::milliseconds{1min}.count());
  };

  // No acknowledgement follows, as when a consumer crashes just after its commit.
  example::check(apply(store, receive().get()) == onceward::Verdict::applied,
                 "the first delivery is applied");

  const auto again = receive();
  example::check(make(jsMsgMetaData_Destroy, natsMsg_GetMetaData, again.get())->NumDelivered > 1,
                 "JetStream delivers the message again");
  example::check(apply(store, again.get()) == onceward::Verdict::duplicate, "that is a duplicate");
  require(natsMsg_AckSync(again.get(), nullptr, nullptr));

  example::check(example::value(store, "SELECT cents FROM wallet") == "2500",
                 "the deposit was credited once");
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: nats_inbox NATS_URL\n";
    return 2;
  }
  const int status = example::run([&] { nats_inbox(argv[1]); });
  nats_CloseAndWait(std::chrono::milliseconds{10s}.count());
  return status;
}
