#include "connectors/nats/consumer.hpp"

#include <spdlog/fmt/fmt.h>

#include <onceward/wording.hpp>

namespace onceward::nats {
namespace {

using Json = nlohmann::json;

constexpr std::chrono::seconds redeliver_after{10};
constexpr std::chrono::seconds displace_after{15};

std::uint64_t count_at(const Json& info, const char* path) {
  return info.value(Json::json_pointer{path}, std::uint64_t{0});
}

}  // namespace

std::string consumer_of(const SourceOptions& options) {
  return options.consumer.value_or("onceward-" + options.name);
}

Consumer::Consumer(const Connection& connection, const SourceOptions& options)
    : connection_{&connection}, api_{connection}, options_{options}, name_{consumer_of(options)} {}

std::optional<Handover> Consumer::take_over(const std::string& subject) {
  const std::string path = options_.stream + '.' + name_;
  const Answer info = api_.ask("CONSUMER.INFO." + path);
  if (info.failed() && !info.failed_with(Answer::Code::no_consumer)) give_up(info);
  if (!info.failed()) check_is_ours(info.json().value("config", Json::object()));
  if (info.json().value("push_bound", false)) {
    watch_reader(info.json());
    return std::nullopt;
  }
  const Answer changed =
      api_.ask("CONSUMER.DURABLE.CREATE." + path,
               {{"stream_name", options_.stream}, {"config", config_for(subject, info)}});
  if (changed.failed_with(Answer::Code::name_in_use)) return std::nullopt;
  if (changed.failed()) give_up(changed);
  return Handover{count_at(info.json(), "/delivered/consumer_seq"),
                  count_at(info.json(), "/delivered/stream_seq"),
                  count_at(info.json(), "/num_ack_pending"),
                  static_cast<std::int64_t>(count_at(changed.json(), "/num_pending"))};
}

void Consumer::check_is_ours(const Json& config) const {
  constexpr std::string_view cure = R"(give the source another "consumer", or delete that one)";
  if (!config.value("deliver_subject", "").starts_with(Inbox::prefix)) {
    give_up(fmt::format("another program made it; {}", cure));
  }
  // Its place has passed what the former subject left out. And nats-server 2.9 takes a new wildcard
  // literally, and so skips every message.
  const std::string subject = config.value("filter_subject", "");
  if (subject != options_.subject.value_or("")) {
    give_up(fmt::format("it was made for {}; {}",
                        subject.empty() ? "all subjects" : "the subject " + in_quotes(subject),
                        cure));
  }
}

Json Consumer::config_for(const std::string& subject, const Answer& info) const {
  Json config{{"durable_name", name_},
              {"deliver_subject", subject},
              {"deliver_policy", options_.start == Start::now ? "new" : "all"},
              {"filter_subject", options_.subject.value_or("")},
              {"ack_policy", "explicit"},
              {"ack_wait", std::chrono::nanoseconds{redeliver_after}.count()},
              {"max_ack_pending", window},
              {"flow_control", true},
              {"idle_heartbeat", std::chrono::nanoseconds{heartbeat}.count()}};
  const Json former = info.json().value("config", Json::object());
  for (const char* kept : {"deliver_policy", "opt_start_seq", "opt_start_time", "num_replicas"}) {
    if (former.contains(kept)) config[kept] = former[kept];
  }
  return config;
}

void Consumer::watch_reader(const Json& info) {
  const broker::Clock::time_point now = broker::Clock::now();
  const std::uint64_t floor = count_at(info, "/ack_floor/stream_seq");
  const bool has_advanced = std::exchange(acknowledged_up_to_, floor) != floor;
  if (has_advanced || count_at(info, "/num_ack_pending") == 0) progress_seen_at_ = now;
  if (now - progress_seen_at_ < displace_after) return;
  progress_seen_at_ = now;
  const std::string subject = info.at("config").at("deliver_subject");
  for (int sent = 0; sent < allowance; ++sent) connection_->publish(subject);
}

void Consumer::give_up(const Answer& answer) const {
  if (!answer.failed_with(Answer::Code::no_stream)) give_up(answer.error());
  throw broker::Outage{fmt::format("NATS has no stream {}; create it, or correct its name",
                                   in_quotes(options_.stream))};
}

void Consumer::give_up(const std::string& cause) const {
  throw broker::Outage{fmt::format("cannot use the consumer {} of the stream {}: {}",
                                   in_quotes(name_), in_quotes(options_.stream), cause)};
}

}  // namespace onceward::nats
