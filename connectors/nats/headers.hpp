#pragma once

#include <nats/nats.h>

#include <onceward/delivery.hpp>
#include <string>

#include "connectors/broker/sending/envelope.hpp"

/// NATS's headers are lines of text, as in HTTP.
namespace onceward::nats {

/// Those of the delivery's message, fit for the protocol.
broker::MessageHeaders headers_to_send(const broker::Envelope& envelope, const Delivery& delivery);

/// Those of a received message that has a reply subject.
broker::MessageHeaders headers_in(natsMsg* message);

/// Empty if it has none such. For the server's own messages.
std::string header_in(natsMsg* message, const char* name);

}  // namespace onceward::nats
