#pragma once

#include <memory>
#include <onceward/any.hpp>
#include <onceward/trace.hpp>

namespace onceward::cli {

/// Exports a span for each attempt, if OpenTelemetry's environment variables name a collector.
/// A variable that it cannot use is a warning and no error, as their specification asks.
class Tracing {
 public:
  explicit Tracing(const Log& log);
  Tracing(const Tracing&) = delete;
  Tracing& operator=(const Tracing&) = delete;
  /// Sends the last spans, so it should outlive the relay.
  ~Tracing();

  void watch(any::Relay& relay) const;

 private:
  std::shared_ptr<trace::Exporter> exporter_;
};

}  // namespace onceward::cli
