#include "connectors/nats/api.hpp"

#include <spdlog/fmt/fmt.h>

namespace onceward::nats {

Answer::Answer(std::string_view text) : json_(nlohmann::json::parse(text, nullptr, false)) {
  if (!json_.is_object()) json_ = nlohmann::json::object();
}

bool Answer::failed_with(Code code) const { return of_error("err_code") == static_cast<int>(code); }

bool Answer::is_servers_fault() const {
  const nlohmann::json status = of_error("code");
  return status.is_number() && (status >= 500 || status == 429);
}

std::string Answer::error() const {
  const nlohmann::json description = of_error("description");
  return description.is_string() ? description.get<std::string>() : "no reason was given";
}

std::string Answer::stream() const {
  return json_.contains("stream") && json_["stream"].is_string()
             ? json_["stream"].get<std::string>()
             : "";
}

nlohmann::json Answer::of_error(const char* member) const {
  return failed() && json_["error"].contains(member) ? json_["error"][member] : nlohmann::json{};
}

Api::Api(const Connection& connection)
    : connection_{&connection},
      inbox_{connection, ".*", std::bind_front(&Mailbox::put, replies_)} {}

Answer Api::ask(const std::string& call, const nlohmann::json& request) {
  constexpr Duration check_interval{100};
  const std::string subject = "$JS.API." + call;
  const std::string reply_subject = fmt::format("{}.{}", inbox_.subject(), ++asked_);
  connection_->publish(subject, reply_subject, {}, request.is_null() ? "" : request.dump());
  for (const auto end = broker::Clock::now() + Connection::patience; broker::Clock::now() < end;) {
    const Received reply = replies_->take(check_interval);
    if (!reply || natsMsg_GetSubject(reply.get()) != reply_subject) {
      if (connection_->was_denied(subject))
        throw Denied{"NATS does not let this user publish to " + subject};
      connection_->check();
      continue;
    }
    if (!natsMsg_IsNoResponders(reply.get())) return Answer{body_of(reply.get())};
    throw broker::Outage{fmt::format("JetStream does not answer at {}; is it enabled there?",
                                     connection_->address())};
  }
  throw broker::Outage{"JetStream did not answer in time at " + connection_->address()};
}

}  // namespace onceward::nats
