#include "stores/d1/connection/client.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>

#include "runtime/base/pauses.hpp"
#include "runtime/base/text/text.hpp"
#include "stores/curl/handle.hpp"

namespace onceward::d1 {
namespace {

using namespace std::chrono_literals;

/// D1 ends a batch after 30 s.
constexpr Duration request_timeout = 45s;
constexpr std::size_t most_reply_bytes = std::size_t{256} << 20U;
constexpr int most_tries = 3;
/// For a 429 that names no time.
constexpr Duration default_hold = 5s;
/// Long enough for the settles that waited out a 429 to be stored before a claim takes their rows.
constexpr Duration yield_time = 1s;

void pause(const detail::Env& env, detail::SteadyDuration time, const Sending& sending) {
  std::stop_source either;
  const auto end = [&] { either.request_stop(); };
  const std::stop_callback on_give_up{sending.give_up, end};
  const std::stop_callback on_abort{sending.abort, end};
  if (!env.sleep(time, either.get_token()))
    throw Unavailable{"stopped while waiting to send a request to D1"};
}

}  // namespace

class Client::Line {
 public:
  struct Exchange {
    Reply reply;
    std::optional<Duration> retry_after{};
  };

  explicit Line(const Endpoint& endpoint)
      : handle_{endpoint.url},
        headers_{curl::list_of(
            {"Authorization: Bearer " + endpoint.token, "Content-Type: application/json"})} {
    handle_.set(CURLOPT_ACCEPT_ENCODING, "");
    handle_.set(CURLOPT_WRITEFUNCTION, &Line::on_body);
    handle_.set(CURLOPT_WRITEDATA, this);
  }

  Exchange post(const std::string& body, const std::stop_token& abort) {
    const auto result = handle_.post(headers_, body, abort, request_timeout);
    const std::string received = std::exchange(received_, {});
    if (result == CURLE_OK) return {read_reply(handle_.status(), received), handle_.retry_after()};
    return {
        {handle_.was_sent() ? Reply::Kind::unknown : Reply::Kind::unavailable, cause_of(result)}};
  }

 private:
  [[nodiscard]] std::string cause_of(std::optional<CURLcode> result) const {
    if (!result) return "no reply came in time";
    if (*result == CURLE_WRITE_ERROR) return "the reply is over the limit of 256 MiB";
    return handle_.describe(*result);
  }

  static std::size_t on_body(char* data, std::size_t /*one*/, std::size_t bytes, void* self) {
    std::string& received = static_cast<Line*>(self)->received_;
    if (received.size() + bytes > most_reply_bytes) return 0;
    received.append(data, bytes);
    return bytes;
  }

  curl::Handle handle_;
  curl::HeaderList headers_;
  std::string received_;
};

Client::Client(Endpoint endpoint, const Options& options, const detail::Env& env)
    : env_{&env},
      endpoint_{std::move(endpoint)},
      wait_timeout_{std::clamp<Duration>(options.wait_timeout, 0s, 24h)},
      lines_{std::make_unique<curl::Lines<Line>>()},
      budget_{options.requests_per_window} {}

Client::~Client() = default;

std::vector<Answer> Client::post(const std::string& body, const Sending& sending) {
  const auto deadline =
      env_->now() + std::min(wait_timeout_, sending.longest_wait.value_or(wait_timeout_));
  for (int failures = 0;;) {
    await_turn(sending, deadline);
    auto [reply, retry_after] =
        lines_->use([&](Line& line) { return line.post(body, sending.abort); }, endpoint_);
    if (reply.kind == Reply::Kind::done) return std::move(reply.answers);
    if (reply.kind == Reply::Kind::throttled) {
      hold_for(retry_after.value_or(default_hold));
    } else if (reply.kind == Reply::Kind::unknown && sending.repeatable &&
               ++failures < most_tries) {
      pause(*env_, detail::recovery_delay(failures), sending);
    } else {
      fail(reply, sending);
    }
  }
}

// Another request may meet a 429 meanwhile, so the hold is looked at again after each pause.
void Client::await_turn(const Sending& sending, RequestBudget::Time deadline) {
  for (bool has_turn = false;;) {
    std::unique_lock lock{mutex_};
    const auto now = env_->now();
    const auto hold = held_until_ ? *held_until_ + (sending.yields ? yield_time : 0s) : now;
    const bool held = hold > now;
    if (!held && has_turn) return;
    const auto time = held ? hold : budget_.turn(now);
    if (time > std::max(now, deadline)) {
      throw Unavailable{fmt::format(
          "{}: {} for {} more; make fewer requests, or try again then", endpoint_.address,
          held ? "Cloudflare's rate limit holds requests back"
               : "this store's requests are used up",
          format_duration(std::chrono::ceil<std::chrono::seconds>(time - now)))};
    }
    has_turn = !held;
    if (has_turn) budget_.take(time);
    lock.unlock();
    if (time > now) pause(*env_, time - now, sending);
  }
}

void Client::hold_for(Duration time) {
  const std::scoped_lock lock{mutex_};
  held_until_ = std::max(held_until_, std::optional{env_->now() + std::min<Duration>(time, 1h)});
}

void Client::fail(const Reply& reply, const Sending& sending) const {
  std::string cause = reply.error;
  const std::string& token = endpoint_.token;
  constexpr std::string_view hidden = "(the token)";
  for (std::size_t at = 0; (at = cause.find(token, at)) != std::string::npos; at += hidden.size()) {
    cause.replace(at, token.size(), hidden);
  }
  const auto message = [&](std::string_view what, std::string_view advice) {
    return fmt::format("{}: {}: {}{}", endpoint_.address, what, detail::storable(cause), advice);
  };
  switch (reply.kind) {
    case Reply::Kind::refused:
      throw BatchRefused{message("the batch failed, and had no effect", "")};
    case Reply::Kind::bad_token:
      throw Denied{message("Cloudflare refused the token",
                           "; check that CLOUDFLARE_API_TOKEN is valid, and may edit D1 in this "
                           "account")};
    case Reply::Kind::no_database:
      throw Denied{message("there is no such database",
                           "; give the ids that `wrangler whoami` and `wrangler d1 list` show, not "
                           "names")};
    case Reply::Kind::unknown:
      if (sending.repeatable) break;
      throw CommitUnknown{
          message("it is unknown whether the batch took effect",
                  "; repeat it only under once, or with an operation id if it only appends")};
    default:
      break;
  }
  throw Unavailable{message("D1 is unavailable", "; try again later")};
}

}  // namespace onceward::d1
