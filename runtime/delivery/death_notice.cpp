#include "runtime/delivery/death_notice.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <onceward/dead_letter.hpp>
#include <onceward/json.hpp>

#include "runtime/base/text/text.hpp"
#include "runtime/base/uuid.hpp"
#include "runtime/event/names.hpp"

namespace onceward {
namespace detail {
namespace {

/// The payload of a dead letter's event starts with this, and then the id.
constexpr std::string_view before_id = R"({"event_id":")";

std::string text_or_null(std::string_view text) {
  return text.empty() ? "null" : json::quote(storable(text));
}

// An event's headers may be what it died of.
Headers sound_headers(std::string_view column) {
  try {
    return read_headers(column);
  } catch (const InvalidInput&) {
    return {};
  }
}

// An event that lacks its largest header is of more use than one that cannot be delivered.
std::string headers_with(Headers headers, const std::string& failure) {
  for (;;) {
    headers[failure_header] = failure;
    std::string column = headers_column(headers).value();
    headers.erase(failure_header);
    if (column.size() <= limits::headers_bytes || headers.empty()) return column;
    headers.erase(std::ranges::max_element(
        headers, {}, [](const auto& each) { return each.first.size() + each.second.size(); }));
  }
}

template <class Read>
auto read_notice(const Read& read) {
  try {
    return read();
  } catch (const nlohmann::json::exception&) {
    // Ignored: its words may quote the payload.
  } catch (const std::bad_optional_access&) {
    // Ignored: as above.
  }
  throw Undecodable{"the event does not tell of a dead letter; leave its tag to Onceward"};
}

std::optional<std::string> optional_text_in(const nlohmann::json& json) {
  return json.is_null() ? std::nullopt : std::optional{json.get<std::string>()};
}

DeadLetter dead_letter_in(const nlohmann::json& json) {
  return {EventId::parse(json.at("event_id").get<std::string>()).value(), json.at("tag"),
          optional_text_in(json.at("subscriber")), json.at("attempts"), json.at("error")};
}

}  // namespace

std::vector<DeathNotice> notices_of(const ClaimedRow& row, std::string_view subscriber,
                                    const std::string& error, const EventId& id) {
  const Event& event = row.event;
  if (tells_of_death(event.tag)) return {};
  const std::string tag = storable(event.tag);
  const std::string members = fmt::format(
      R"("event_id":"{}","tag":{},"subscriber":{},"attempts":{},"error":{})", event.id.str(),
      json::quote(tag), text_or_null(subscriber), event.attempt, json::quote(error));
  const Headers headers = sound_headers(row.headers_json);
  const std::string key = text_or_null(event.key.value_or(""));
  // By that key `erase` finds the notice, even when the event's own rows have gone.
  std::vector<DeathNotice> notices{
      {id, std::string{DeadLetter::event_tag}, '{' + members + '}',
       event.key ? headers_with(headers, R"({"key":)" + key + '}') : headers_column(headers)}};
  // An event that a rebuild delivers again has succeeded before, so there is nothing to undo.
  if (subscriber.empty() || row.had_before) return notices;

  const std::string taker = fmt::format("{}{}", subscriber, on_dead_suffix);
  const std::string failure = fmt::format(R"({{{},"key":{},"created_at":{}}})", members, key,
                                          event.created_at.time_since_epoch().count());
  // Its id follows from the event's, so the death of a replayed copy meets the first one's receipt.
  notices.push_back({uuid_v8(event.id, taker), std::string{on_dead_prefix} + tag, std::nullopt,
                     headers_with(headers, failure), taker});
  return notices;
}

Deceased deceased_of(const StoredNotice& notice) {
  Deceased deceased;
  if (notice.tag == DeadLetter::event_tag && notice.payload_start.starts_with(before_id)) {
    const std::string_view rest = std::string_view{notice.payload_start}.substr(before_id.size());
    deceased.event = EventId::parse(rest.substr(0, rest.find('"')));
  }
  const auto failure = nlohmann::json::parse(sound_headers(notice.headers)[failure_header], nullptr,
                                             /*allow_exceptions=*/false);
  const auto text = [&](const char* name) -> std::optional<std::string> {
    if (!failure.contains(name) || !failure[name].is_string()) return std::nullopt;
    return failure[name].get<std::string>();
  };
  if (const auto id = text("event_id")) deceased.event = EventId::parse(*id);
  deceased.key = text("key");
  return deceased;
}

DeadEvent read_dead_event(const Event& notice) {
  return read_notice([&] {
    Event event = notice;
    const nlohmann::json failure = nlohmann::json::parse(event.headers[failure_header]);
    event.headers.erase(failure_header);
    DeadLetter letter = dead_letter_in(failure);
    event.id = letter.event_id;
    event.tag = letter.tag;
    event.attempt = letter.attempts;
    event.key = optional_text_in(failure.at("key"));
    event.created_at = Timestamp{Duration{failure.at("created_at").get<std::int64_t>()}};
    return DeadEvent{std::move(event), std::move(letter)};
  });
}

}  // namespace detail

DeadLetter DeadLetter::from(const Event& event) {
  return detail::read_notice(
      [&] { return detail::dead_letter_in(nlohmann::json::parse(event.payload)); });
}

}  // namespace onceward
