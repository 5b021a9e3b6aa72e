#pragma once

#include <cstddef>
#include <onceward/http.hpp>

/// A service's limit on a body, which is on the decoded body where the service decodes a form.
namespace onceward::http {

/// The most bytes that may follow the headers in `head`.
std::size_t most_body_bytes(const Service& service, const Request& head);

bool has_long_body(const Service& service, const Request& request);

}  // namespace onceward::http
