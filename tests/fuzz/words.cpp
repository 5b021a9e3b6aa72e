// Durations, times, ids, addresses, SQL statements, D1's replies, and text for messages and logs.
// The first byte of the input chooses which.

#include <onceward/d1.hpp>
#include <onceward/http.hpp>
#include <onceward/json.hpp>
#include <onceward/wording.hpp>
#include <onceward/words.hpp>

#include "apps/onceward/worker/subscribers/statement.hpp"
#include "runtime/base/text/text.hpp"
#include "runtime/delivery/report/attempt_log.hpp"
#include "runtime/operations/causes.hpp"
#include "stores/d1/connection/reply.hpp"
#include "tests/fuzz/targets.hpp"

namespace onceward::fuzz {
namespace {

bool is_one_clean_line(std::string_view text) {
  return detail::is_utf8(text) &&
         std::ranges::none_of(text, [](unsigned char byte) { return byte < ' ' || byte == 0x7F; });
}

void values(std::string_view text) {
  if (const auto duration = accepted([&] { return parse_duration(text); })) {
    require(parse_duration(format_duration(*duration)) == *duration);
  }
  const auto moment = accepted([&] { return parse_moment(text); });
  if (const Timestamp* const time = moment ? std::get_if<Timestamp>(&*moment) : nullptr) {
    // An offset can take a time out of the years that have four digits.
    require(accepted([&] { return parse_moment(format_time(*time)); }).value_or(*moment) ==
            *moment);
  }
  if (const auto id = EventId::parse(text)) require(EventId::parse(id->str()) == id);
  if (const auto trace = detail::trace_id(text)) require(trace->size() == 32);
}

void addresses(std::string_view text) {
  accepted([&] { return any::kind_of(std::string{text}); });
  if (const auto endpoint = accepted([&] { return http::Endpoint::parse(text); })) {
    const auto again = http::Endpoint::parse(endpoint->str());
    require(again.ip == endpoint->ip && again.port == endpoint->port);
  }
}

void statements(std::string_view text) {
  for (const any::Kind kind : {any::Kind::sqlite, any::Kind::postgres, any::Kind::d1}) {
    if (const auto statement = accepted([&] { return cli::Statement{text, kind}; })) {
      require(statement->arguments({}).size() <= 4);
    }
  }
  d1::Batch batch;
  accepted([&] { return batch.add(text, {1, "a", std::nullopt}), true; });
  accepted([&] { return batch.add(text), true; });
  onceward::json::check(batch.json());
}

void replies(std::string_view text) {
  for (const long status : {200, 400, 500}) {
    const d1::Reply reply = d1::read_reply(status, text);
    require(reply.kind != d1::Reply::Kind::done || status == 200);
  }
}

void error_texts(std::string_view text) {
  require(is_one_clean_line(printable(text)));
  require(is_one_clean_line(detail::excerpt(text)));
  const std::string error = detail::redacted_error(text, {.payload = R"({"card":"4242"})"});
  require(is_one_clean_line(to_text({.fields = {{"error", error}}})));
  require(in_quotes(text).size() < 100);
  const std::string stored = detail::storable(text);
  require(detail::is_utf8(stored) && stored.size() <= limits::error_bytes);
  require(detail::is_utf8(detail::error_pattern(stored)));

  const std::string password = "Zq7" + std::string{text.substr(0, text.find(' '))} + "Zq7";
  require(printable("postgres://u:" + password + "@host/db").find("Zq7") == std::string::npos);
}

}  // namespace

void words(std::string_view input) {
  constexpr std::array groups{values, addresses, statements, replies, error_texts};
  if (input.empty()) return;
  groups.at(static_cast<unsigned char>(input.front() - '0') % groups.size())(input.substr(1));
}

}  // namespace onceward::fuzz
