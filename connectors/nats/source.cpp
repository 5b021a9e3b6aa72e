#include <spdlog/fmt/fmt.h>

#include <limits>
#include <map>
#include <onceward/nats.hpp>
#include <onceward/wording.hpp>

#include "connectors/broker/receiving/reader.hpp"
#include "connectors/nats/consumer.hpp"
#include "connectors/nats/headers.hpp"
#include "connectors/nats/mailbox.hpp"
#include "connectors/nats/subjects.hpp"

namespace onceward::nats {
namespace {

using broker::Outage;
using State = broker::Status::State;

constexpr Duration longest_wait{100};
constexpr Duration standby_interval{500};
constexpr Duration longest_silence = 5 * Consumer::heartbeat;

/// A message of the stream, as the consumer delivered it.
struct Delivered {
  std::uint64_t sequence = 0;  ///< In the stream.
  std::string ack_subject{};
  broker::Message message{};
};

broker::Message message_of(natsMsg* received, const jsMsgMetaData& about) {
  broker::Message message{
      .channel = natsMsg_GetSubject(received),
      .place = fmt::format("sequence {} of the stream {}", about.Sequence.Stream, about.Stream),
      .time = about.Timestamp,
      .headers = headers_in(received),
      .body = std::string{body_of(received)}};
  for (const auto& [name, value] : message.headers) {
    if (name == broker::key_header) message.key = value;
  }
  std::erase_if(message.headers,
                [](const auto& header) { return header.first == broker::key_header; });
  return message;
}

/// The consumer numbers its deliveries. If one goes missing, the feed ends, and the next one has
/// all that is unacknowledged delivered again.
class StreamFeed final : public broker::Feed {
 public:
  StreamFeed(const Server& server, const SourceOptions& options,
             std::shared_ptr<broker::Monitor> monitor)
      : monitor_{std::move(monitor)},
        connection_{server},
        inbox_{connection_, "", std::bind_front(&Mailbox::put, mailbox_)},
        consumer_{connection_, options} {
    inbox_.end_after(Consumer::allowance);
  }

  broker::Batch next(const std::stop_token& stop) override {
    broker::Batch batch;
    if (!handover_ && !take_over()) {
      broker::rest(stop, standby_interval);
      return batch;
    }
    while (!batch.full()) {
      const Received received = receive(batch.empty() ? longest_wait : Duration{});
      if (!received) break;
      if (std::optional<Delivered> delivered = read(received.get()))
        admit(std::move(*delivered), batch);
    }
    return batch;
  }

  void confirm() override {
    for (const std::string& subject : std::exchange(ack_subjects_, {}))
      connection_.publish(subject);
  }

 private:
  bool take_over() {
    connection_.check();
    handover_ = consumer_.take_over(inbox_.subject());
    monitor_->connected(handover_ ? State::working : State::standby);
    if (!handover_) return false;
    deliveries_ = handover_->deliveries;
    monitor_->set_lag(handover_->undelivered);
    return true;
  }

  // What the former reader left comes first, and is put in order. It has all come when they are
  // counted, or else when a new message or a second copy follows.
  void admit(Delivered&& delivered, broker::Batch& batch) {
    Handover& handover = handover_.value();
    const std::uint64_t sequence = delivered.sequence;
    const bool is_first_copy = sorting_.try_emplace(sequence, std::move(delivered)).second;
    if (is_first_copy && sequence <= handover.last_sequence &&
        sorting_.size() < handover.unacknowledged) {
      return;
    }
    handover.unacknowledged = 0;
    for (auto& [place, each] : std::exchange(sorting_, {})) {
      ack_subjects_.push_back(std::move(each.ack_subject));
      batch.add(std::move(each.message));
    }
  }

  Received receive(Duration longest) {
    Received received = mailbox_->take(longest);
    if (received) {
      silence_ = {};
      renew_allowance();
      return received;
    }
    connection_.check();
    silence_ += longest;
    if (silence_ > longest_silence) throw Outage{"the consumer sends no heartbeats"};
    return nullptr;
  }

  std::optional<Delivered> read(natsMsg* received) {
    const char* const reply = natsMsg_GetReply(received);
    jsMsgMetaData* found = nullptr;
    if (reply == nullptr || natsMsg_GetMetaData(&found, received) != NATS_OK) {
      heed_status(received);
      return std::nullopt;
    }
    const Owned<jsMsgMetaData, jsMsgMetaData_Destroy> about{found};
    expect_deliveries(about->Sequence.Consumer - 1);
    ++deliveries_;
    monitor_->set_lag(static_cast<std::int64_t>(about->NumPending));
    return Delivered{about->Sequence.Stream, reply, message_of(received, *about)};
  }

  /// A heartbeat, or flow control's question whether all before it has been read.
  void heed_status(natsMsg* status) const {
    if (header_in(status, "Status") != "100") {
      throw Outage{"another worker has taken over, as this one stored nothing for too long"};
    }
    const char* const reply = natsMsg_GetReply(status);
    const std::string answer_to =
        reply != nullptr ? reply : header_in(status, "Nats-Consumer-Stalled");
    if (!answer_to.empty()) connection_.publish(answer_to);
    if (const std::string last = header_in(status, "Nats-Last-Consumer"); !last.empty()) {
      expect_deliveries(std::stoull(last));
    }
  }

  void expect_deliveries(std::uint64_t made) const {
    if (made != deliveries_) throw Outage{"a delivery went missing, so the consumer starts over"};
  }

  void renew_allowance() {
    if (++read_ % Consumer::window != 0) return;
    if (read_ > std::numeric_limits<int>::max() - Consumer::allowance) {
      throw Outage{"libnats can count no more messages on this subscription, so it starts another"};
    }
    inbox_.end_after(read_ + Consumer::allowance);
  }

  std::shared_ptr<broker::Monitor> monitor_;
  std::shared_ptr<Mailbox> mailbox_ = std::make_shared<Mailbox>();
  Connection connection_;
  Inbox inbox_;
  Consumer consumer_;
  std::optional<Handover> handover_;
  std::map<std::uint64_t, Delivered> sorting_;
  std::vector<std::string> ack_subjects_;
  std::uint64_t deliveries_ = 0;
  int read_ = 0;  ///< With statuses.
  Duration silence_{};
};

void check_part(std::string_view what, const std::string& given,
                const std::optional<std::string>& defect) {
  if (defect) throw InvalidInput{fmt::format("the {} {} {}", what, in_quotes(given), *defect)};
}

std::shared_ptr<broker::Reader> reader_for(const AnyStore& store, const SourceOptions& options) {
  validate(options);
  const Server server{options.url, options.security};
  const auto monitor = std::make_shared<broker::Monitor>(
      broker::Status{options.name, "nats", broker::Status::Role::source}, server.secrets(),
      options.log_sink);
  return std::make_shared<broker::Reader>(store, monitor, [server, options, monitor] {
    return std::make_unique<StreamFeed>(server, options, monitor);
  });
}

}  // namespace

void validate(const SourceOptions& options) {
  broker::validate_source_name(options.name);
  const Server checks{options.url, options.security};
  check_part("stream", options.stream, name_defect(options.stream));
  if (options.consumer) check_part("consumer", *options.consumer, name_defect(*options.consumer));
  if (options.subject) check_part("subject", *options.subject, filter_defect(*options.subject));
}

Source::Source(const AnyStore& store, const SourceOptions& options)
    : broker::Source{reader_for(store, options)} {}

}  // namespace onceward::nats
