#include "connectors/nats/headers.hpp"

#include <boost/algorithm/string/replace.hpp>
#include <cstring>

#include "connectors/http/text.hpp"

namespace onceward::nats {
namespace {

constexpr std::string_view message_id_header = "Nats-Msg-Id";

bool is_unfit_in_name(unsigned char byte) { return byte <= ' ' || byte > '~' || byte == ':'; }

// As the binding of CloudEvents for NATS has it.
bool is_unfit_in_attribute(unsigned char byte) {
  return byte <= ' ' || byte > '~' || byte == '"' || byte == '%';
}

std::string fit_value(std::string_view name, std::string_view value) {
  if (name.starts_with(broker::attribute_prefix))
    return broker::escaped(value, is_unfit_in_attribute);
  // Clients drop the spaces around a value.
  const bool is_padded = value.starts_with(' ') || value.ends_with(' ');
  return broker::escaped(value, [&](unsigned char byte) {
    return byte < ' ' || byte == 0x7F || (is_padded && byte == ' ');
  });
}

// nats-server 2.9 looks for the id where its name first occurs, even within another header. If it
// is not there, the server stores a repeat.
void mask_id_name(std::string& text) {
  if (text.find(message_id_header) == std::string::npos) return;
  boost::replace_all(text, message_id_header, "Nats-Msg%2DId");
}

}  // namespace

broker::MessageHeaders headers_to_send(const broker::Envelope& envelope, const Delivery& delivery) {
  const Event& event = delivery.event();
  broker::MessageHeaders headers;
  if (event.key)
    headers.emplace_back(broker::key_header, fit_value(broker::key_header, *event.key));
  for (const auto& [name, value] : envelope.headers_of(event)) {
    // The server obeys its own headers, and `Nats-Rollup` empties a stream.
    if (name == broker::key_header || http::lower_case(name).starts_with("nats-")) continue;
    // After an empty value, a consumer that uses libnats 3.4 loses the next header.
    if (name.empty() || value.empty()) continue;
    headers.emplace_back(broker::escaped(name, is_unfit_in_name), fit_value(name, value));
  }
  for (auto& [name, value] : headers) {
    mask_id_name(name);
    mask_id_name(value);
  }
  headers.emplace_back(message_id_header, delivery.idempotency_key());
  return headers;
}

// libnats 3.4 takes the line after an empty value for that value, so the message could lose its id
// or its key. It keeps the lines as they came, between the reply subject and the body.
broker::MessageHeaders headers_in(natsMsg* message) {
  using namespace std::string_view_literals;
  const char* const reply = natsMsg_GetReply(message);
  const std::string_view block{reply + std::strlen(reply) + 1, natsMsg_GetData(message)};
  broker::MessageHeaders headers;
  for (const std::string_view line : http::split(block, "\r\n\0"sv)) {
    const std::size_t colon = line.find(':');
    if (colon == std::string_view::npos) continue;
    const std::string_view name = line.substr(0, colon);
    const std::string_view value = http::trimmed(line.substr(colon + 1));
    const bool is_attribute = http::lower_case(name).starts_with(broker::attribute_prefix);
    headers.emplace_back(name, is_attribute ? http::percent_decoded(value) : std::string{value});
  }
  return headers;
}

std::string header_in(natsMsg* message, const char* name) {
  const char* value = nullptr;
  return natsMsgHeader_Get(message, name, &value) == NATS_OK ? value : "";
}

}  // namespace onceward::nats
