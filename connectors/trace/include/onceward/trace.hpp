#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <onceward/log.hpp>
#include <onceward/middleware.hpp>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

/// Spans for attempts and appends, by OpenTelemetry's conventions for messaging. The middleware
/// makes them with a `Tracer`: an `Exporter`, or your own on top of an OpenTelemetry SDK.
namespace onceward::trace {

/// What identifies a span, as W3C Trace Context carries it.
struct Context {
  std::array<std::uint8_t, 16> trace_id{};
  std::array<std::uint8_t, 8> span_id{};
  std::uint8_t flags = 0;
  std::string state{};  ///< The value of `tracestate`.

  /// Reads `traceparent` and `tracestate`, in any case of letters. Gives nothing if the first is
  /// absent or not valid.
  static std::optional<Context> from(const Headers& headers);

  [[nodiscard]] std::string traceparent() const;
  /// Whether neither id is all zeros.
  [[nodiscard]] bool is_valid() const;
  [[nodiscard]] bool is_sampled() const { return (flags & 1U) != 0; }
};

struct Attribute {
  std::string name;
  std::variant<std::string, std::int64_t> value;
};

struct SpanStart {
  enum class Kind : std::uint8_t { producer, consumer };

  std::string name{};
  Kind kind = Kind::consumer;
  std::optional<Context> parent{};  ///< Without one, the span starts a new trace.
  std::vector<Context> links{};
  std::vector<Attribute> attributes{};
};

struct SpanEnd {
  std::vector<Attribute> attributes{};
  /// Set if the span's status is an error. It is the description, which may be empty.
  std::optional<std::string> error{};
};

class Span {
 public:
  Span() = default;
  Span(const Span&) = delete;
  Span& operator=(const Span&) = delete;
  virtual ~Span() = default;

  /// If it is not valid, events keep the headers that they have.
  [[nodiscard]] virtual Context context() const = 0;
  /// Calls `next` with this as the thread's current span.
  virtual void run(const Next& next) { next(); }
  /// Called once, on any thread, and at a deadline while `run` has not returned. It must not block.
  virtual void end(SpanEnd end) = 0;
};

/// Its calls must be thread-safe.
class Tracer {
 public:
  Tracer() = default;
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;
  virtual ~Tracer() = default;

  /// Never gives null.
  virtual std::shared_ptr<Span> start(SpanStart start) = 0;
  /// Of this thread's current span, if it has one.
  [[nodiscard]] virtual std::optional<Context> current() const { return std::nullopt; }
};

/// For `relay.around`. Each attempt is a consumer span `process TAG`, and its handler sees that
/// span as the event's `traceparent`. A first attempt is a child of the stored `traceparent`. A
/// retry or a batch starts a new trace, and links to it.
struct Attempts {
  std::shared_ptr<Tracer> tracer;

  void operator()(const AnyAttempt& attempt, const Next& next) const;
};

/// For `store.around`. Each append is a producer span `send TAG`, a child of the current span, and
/// becomes the `traceparent` of its events. One that has a trace header already, of its own or from
/// the event being handled, is left alone.
struct Appends {
  std::shared_ptr<Tracer> tracer;

  void operator()(std::span<NewEvent> events, const Next& next) const;
};

/// Which spans an `Exporter` sends. The default is OpenTelemetry's `parentbased_always_on`.
struct Sampler {
  double ratio = 1;            ///< The share of traces, from 0 to 1. It goes by the trace's id.
  bool follows_parent = true;  ///< If so, `ratio` is only for the spans that start a trace.
};

struct ExporterOptions {
  /// The whole URL, as in `http://localhost:4318/v1/traces`.
  std::string url{};
  /// For each request. Their values appear in no log or error.
  Headers headers{};
  /// In PEM: the authorities to trust in place of the machine's.
  std::optional<std::string> ca_file{};
  std::string service_name = "onceward";
  /// Further attributes of the service. `service_name` wins over a `service.name` here.
  Headers resource_attributes{};
  Sampler sampler{};

  /// A span that would pass either bound is dropped. One request's spans come on top.
  std::size_t max_queue_spans = 16'384;
  std::size_t max_queue_bytes = std::size_t{16} * 1024 * 1024;
  std::size_t max_batch_spans = 512;
  /// How long spans may wait for a batch to fill.
  Duration batch_delay = std::chrono::seconds{1};
  /// For one request.
  Duration timeout = std::chrono::seconds{10};
  /// How long a request is repeated while the collector is down or overloaded.
  Duration retry_for = std::chrono::minutes{1};
  /// How long `stop` may take to send what is queued.
  Duration flush_timeout = std::chrono::seconds{2};
  LogSink log_sink{};
};

/// A tracer that posts its spans to a collector, as OTLP/HTTP with JSON, from a thread of its own.
/// No call but `stop` waits for the collector.
class Exporter final : public Tracer {
 public:
  /// Throws `InvalidInput` for a bad option.
  explicit Exporter(const ExporterOptions& options);
  Exporter(const Exporter&) = delete;
  Exporter& operator=(const Exporter&) = delete;
  /// Calls `stop`.
  ~Exporter() override;

  std::shared_ptr<Span> start(SpanStart start) override;

  /// Sends what it can within `flush_timeout`, and drops all else from then on. Call it after the
  /// relay has stopped.
  void stop();

  /// The sampled spans that were lost: to a full queue, to the collector, or to the stop.
  [[nodiscard]] std::size_t dropped() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace onceward::trace
