#include "connectors/inbox/events/events.hpp"

#include <algorithm>
#include <onceward/event_json.hpp>
#include <onceward/wording.hpp>

#include "connectors/inbox/events/cloudevents.hpp"
#include "connectors/inbox/reading.hpp"
#include "runtime/base/bytes.hpp"

namespace onceward::inbox {
namespace {

using Reader = NewEvent (*)(std::string_view);

Posted read_one(NewEvent event, const http::Request& request) {
  complete(event, request);
  Posted posted;
  posted.events.push_back(std::move(event));
  return posted;
}

Posted read_batch(Reader read, std::string_view array, const http::Request& request) {
  std::vector<std::string_view> elements;
  std::size_t count = 0;
  json::each_element(array, [&](std::string_view element) {
    if (++count <= most_batch_events) elements.push_back(element);
  });
  if (count > most_batch_events) {
    throw RequestRefused{413, "the batch has " + counted(count, "event") + "; the limit is " +
                                  std::to_string(most_batch_events)};
  }
  Posted posted{.batch = true};
  for (const std::string_view element : elements) {
    located(place_in_batch(posted.events.size()),
            [&] { complete(posted.events.emplace_back(read(element)), request); });
  }
  return posted;
}

}  // namespace

Posted read_events(const http::Request& request) {
  const std::string_view body = without_byte_order_mark(request.body);
  const std::string type = request.media_type();
  if (type == "application/cloudevents+json") {
    return read_one(from_structured_cloudevent(body), request);
  }
  if (type == "application/cloudevents-batch+json") {
    return read_batch(from_structured_cloudevent, body, request);
  }
  if (type.starts_with("application/cloudevents")) {
    throw RequestRefused{415, "of the formats of CloudEvents, only JSON is understood"};
  }
  if (std::ranges::any_of(request.headers, is_cloudevent_header)) {
    return read_one(from_binary_cloudevent(request), request);
  }
  if (opens_with(body, '[')) return read_batch(event_from_json, body, request);
  return read_one(event_from_json(body), request);
}

std::string place_in_batch(std::size_t index) {
  return "event " + std::to_string(index + 1) + " of the batch: ";
}

std::string identity_of(const http::Request& request) {
  std::vector<std::string> attributes;
  for (const http::Header& header : request.headers) {
    if (is_cloudevent_header(header)) attributes.push_back(header.name + ":" + header.value + "\n");
  }
  std::ranges::sort(attributes);
  std::string identity = detail::sha256(request.body);
  for (const std::string& attribute : attributes) identity += attribute;
  return identity;
}

}  // namespace onceward::inbox
