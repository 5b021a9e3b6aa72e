#pragma once

#include <chrono>
#include <onceward/trace.hpp>

namespace onceward::trace {

/// A span that has ended.
struct Record {
  Context context{};
  SpanStart start{};
  SpanEnd end{};
  std::size_t dropped_links = 0;
  std::chrono::sys_time<std::chrono::nanoseconds> started_at{};
  std::chrono::nanoseconds length{};
};

/// The `resource` of a request, in OTLP's JSON.
std::string resource_json(const ExporterOptions& options);

/// An `ExportTraceServiceRequest`, in OTLP's JSON.
std::string request_json(std::string_view resource, std::span<const Record> records);

/// How many spans an `ExportTraceServiceResponse` says were rejected. 0 for any other text.
std::size_t rejected_in(std::string_view response);

}  // namespace onceward::trace
