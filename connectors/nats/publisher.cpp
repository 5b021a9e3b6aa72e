#include <spdlog/fmt/fmt.h>

#include <charconv>
#include <onceward/nats.hpp>
#include <onceward/wording.hpp>

#include "connectors/broker/sending/courier.hpp"
#include "connectors/nats/api.hpp"
#include "connectors/nats/headers.hpp"
#include "connectors/nats/subjects.hpp"

namespace onceward::nats {
namespace {

using broker::Flights;
using broker::Ticket;

/// Each answer comes to a subject that ends in its message's ticket.
void take_answer(const std::shared_ptr<Flights>& flights, const Received& reply) {
  const std::string_view subject = natsMsg_GetSubject(reply.get());
  std::uint64_t number = 0;
  std::from_chars(subject.begin() + subject.rfind('.') + 1, subject.end(), number);
  const Ticket ticket{number};
  if (natsMsg_IsNoResponders(reply.get())) {
    flights->bounce(ticket, {});
    return;
  }
  // A plain subscriber of the subject may reply too, and that is no acknowledgement.
  const Answer answer{body_of(reply.get())};
  if (!answer.json().contains("stream") || !answer.json().contains("seq")) return;
  if (!answer.failed()) {
    flights->acknowledge(ticket);
  } else if (answer.is_servers_fault()) {
    flights->bounce(ticket, fmt::format("the stream {} stores nothing for now: {}", answer.stream(),
                                        answer.error()));
  } else {
    flights->refuse(
        ticket, std::make_exception_ptr(Error{"JetStream refused the message: " + answer.error()}));
  }
}

struct Line {
  Line(const Server& server, const std::shared_ptr<Flights>& flights)
      : connection{server},
        api{connection},
        answers{connection, ".*", std::bind_front(take_answer, flights)} {}

  Connection connection;
  Api api;
  Inbox answers;
};

class JetStreamLink final : public broker::Link {
 public:
  JetStreamLink(Server server, broker::Envelope envelope, std::shared_ptr<Flights> flights)
      : server_{std::move(server)}, envelope_{std::move(envelope)}, flights_{std::move(flights)} {}

  void connect() override {
    line_.reset();
    flights_->resend_all();
    line_ = std::make_unique<Line>(server_, flights_);
  }

  void check_connection() override { line_->connection.check(); }

  void send(const broker::Parcel& parcel) override {
    const auto& [pending, subject] = *parcel.cargo;
    const std::string reply =
        fmt::format("{}.{}", line_->answers.subject(), static_cast<std::uint64_t>(parcel.ticket));
    try {
      line_->connection.publish(subject, reply, headers_to_send(envelope_, pending),
                                pending.event().payload);
    } catch (const PermanentError&) {
      flights_->refuse(parcel.ticket, std::current_exception());
    }
  }

  // No stream answers while it elects a leader, and none does if there is none. Only asking tells.
  std::optional<std::string> objection_to(const broker::Doubt& doubt) override {
    const std::string subject = in_quotes(doubt.destination);
    if (line_->connection.was_denied(doubt.destination)) {
      return "NATS does not let this user publish to " + subject;
    }
    if (has_stream(doubt)) return std::nullopt;
    return fmt::format("no stream has the subject {}; add it to a stream's subjects", subject);
  }

 private:
  bool has_stream(const broker::Doubt& doubt) {
    if (!may_ask_) return !doubt.bounced;
    try {
      const Answer answer = line_->api.ask("STREAM.NAMES", {{"subject", doubt.destination}});
      if (answer.failed()) throw broker::Outage{"JetStream says: " + answer.error()};
      return answer.json().value("total", 0) > 0;
    } catch (const Api::Denied&) {
      may_ask_ = false;
      return true;
    }
  }

  Server server_;
  broker::Envelope envelope_;
  std::shared_ptr<Flights> flights_;
  std::unique_ptr<Line> line_;
  bool may_ask_ = true;
};

broker::Route route_of(const Options& options) {
  return {options.subject, "subject", subject_defect};
}

broker::Envelope envelope_of(const Options& options) {
  return {options.format, options.source, broker::attribute_prefix};
}

std::shared_ptr<broker::Courier> courier_for(const Options& options) {
  validate(options);
  const Server server{options.url, options.security};
  const auto monitor = std::make_shared<broker::Monitor>(
      broker::Status{options.name, "nats", broker::Status::Role::publisher}, server.secrets(),
      options.log_sink);
  return std::make_shared<broker::Courier>(
      route_of(options), monitor,
      [server, envelope = envelope_of(options)](std::shared_ptr<Flights> flights) {
        return std::make_unique<JetStreamLink>(server, envelope, std::move(flights));
      });
}

}  // namespace

void validate(const Options& options) {
  const Server checks{options.url, options.security};
  route_of(options).validate();
  envelope_of(options).validate();
}

Publisher::Publisher(const Options& options) : broker::Publisher{courier_for(options)} {}

}  // namespace onceward::nats
