// Joins Onceward's middleware to opentelemetry-cpp, so that one trace runs from a request, through
// the event that it appends, into the handler.

#include <opentelemetry/exporters/memory/in_memory_span_exporter_factory.h>
#include <opentelemetry/sdk/trace/batch_span_processor_factory.h>
#include <opentelemetry/sdk/trace/batch_span_processor_options.h>
#include <opentelemetry/sdk/trace/tracer_provider_factory.h>
#include <opentelemetry/trace/context.h>
#include <opentelemetry/trace/tracer.h>

#include <map>
#include <onceward/trace.hpp>

#include "examples/example.hpp"

namespace {

namespace otel = opentelemetry::trace;
namespace trace = onceward::trace;
using opentelemetry::nostd::shared_ptr;

otel::SpanContext to_otel(const trace::Context& context) {
  return {otel::TraceId{{context.trace_id.data(), context.trace_id.size()}},
          otel::SpanId{{context.span_id.data(), context.span_id.size()}},
          otel::TraceFlags{context.flags}, true, otel::TraceState::FromHeader(context.state)};
}

trace::Context from_otel(const otel::SpanContext& given) {
  trace::Context context{.flags = given.trace_flags().flags(),
                         .state = given.trace_state()->ToHeader()};
  given.trace_id().CopyBytesTo({context.trace_id.data(), context.trace_id.size()});
  given.span_id().CopyBytesTo({context.span_id.data(), context.span_id.size()});
  return context;
}

using OtelAttributes = std::map<std::string, opentelemetry::common::AttributeValue>;

/// The result refers to the strings of `attributes`.
OtelAttributes to_otel(const std::vector<trace::Attribute>& attributes) {
  OtelAttributes all;
  for (const trace::Attribute& each : attributes) {
    std::visit([&](const auto& value) { all[each.name] = value; }, each.value);
  }
  return all;
}

class OtelSpan final : public trace::Span {
 public:
  explicit OtelSpan(shared_ptr<otel::Span> span) : span_{std::move(span)} {}

  [[nodiscard]] trace::Context context() const override { return from_otel(span_->GetContext()); }

  void run(const onceward::Next& next) override {
    const otel::Scope scope{span_};
    next();
  }

  void end(trace::SpanEnd end) override {
    for (const auto& [name, value] : to_otel(end.attributes)) span_->SetAttribute(name, value);
    if (end.error) span_->SetStatus(otel::StatusCode::kError, *end.error);
    span_->End();
  }

 private:
  shared_ptr<otel::Span> span_;
};

class OtelTracer final : public trace::Tracer {
 public:
  explicit OtelTracer(shared_ptr<otel::Tracer> tracer) : tracer_{std::move(tracer)} {}

  std::shared_ptr<trace::Span> start(trace::SpanStart start) override {
    otel::StartSpanOptions options;
    const bool produces = start.kind == trace::SpanStart::Kind::producer;
    options.kind = produces ? otel::SpanKind::kProducer : otel::SpanKind::kConsumer;
    options.parent = opentelemetry::context::Context{otel::kIsRootSpanKey, true};
    if (start.parent) options.parent = to_otel(*start.parent);
    std::vector<std::pair<otel::SpanContext, OtelAttributes>> links;
    links.reserve(start.links.size());
    for (const trace::Context& link : start.links)
      links.emplace_back(to_otel(link), OtelAttributes{});
    return std::make_shared<OtelSpan>(
        tracer_->StartSpan(start.name, to_otel(start.attributes), links, options));
  }

  [[nodiscard]] std::optional<trace::Context> current() const override {
    const otel::SpanContext context = otel::Tracer::GetCurrentSpan()->GetContext();
    return context.IsValid() ? std::optional{from_otel(context)} : std::nullopt;
  }

 private:
  shared_ptr<otel::Tracer> tracer_;
};

void serve(const shared_ptr<otel::Tracer>& own) {
  const auto store = onceward::sqlite::open("shop.db");
  onceward::Relay relay{store};

  const auto tracer = std::make_shared<OtelTracer>(own);
  store.around(trace::Appends{tracer});
  relay.around(trace::Attempts{tracer});

  relay.on("mailer", {"order.placed"}).calls([&](const onceward::Event& event) {
    own->StartSpan("send mail")->End();
    if (event.attempt == 1) throw onceward::RetryAfter{{}, "the mail server is busy"};
  });

  const auto request = own->StartSpan("POST /orders");
  {
    const otel::Scope scope{request};
    store.transact([](auto& tx) { tx.append({"order.placed", R"({"id":7})"}); });
  }
  request->End();
  example::wait_until([&] { return relay.drain_once().processed == 1; });
}

void follow_an_order() {
  namespace sdk = opentelemetry::sdk::trace;
  namespace memory = opentelemetry::exporter::memory;
  std::shared_ptr<memory::InMemorySpanData> ended;
  // A span may end on the relay's own thread, so the processor must be one that does not block.
  const auto provider = sdk::TracerProviderFactory::Create(sdk::BatchSpanProcessorFactory::Create(
      memory::InMemorySpanExporterFactory::Create(ended), {}));
  serve(provider->GetTracer("shop"));
  provider->ForceFlush();

  std::map<std::string, std::vector<std::unique_ptr<sdk::SpanData>>> spans;
  for (auto& span : ended->GetSpans())
    spans[std::string{span->GetName()}].push_back(std::move(span));
  const sdk::SpanData& send = *spans["send order.placed"].at(0);
  const sdk::SpanData& first = *spans["process order.placed"].at(0);
  const sdk::SpanData& retry = *spans["process order.placed"].at(1);
  example::check(send.GetParentSpanId() == spans["POST /orders"].at(0)->GetSpanId(),
                 "the append is a child of the request");
  example::check(
      first.GetParentSpanId() == send.GetSpanId() && first.GetTraceId() == send.GetTraceId(),
      "the first attempt is a child of the append");
  example::check(spans["send mail"].at(0)->GetParentSpanId() == first.GetSpanId(),
                 "the handler's own span is a child of the attempt");
  example::check(first.GetStatus() == otel::StatusCode::kError, "the first attempt has failed");
  example::check(retry.GetTraceId() != send.GetTraceId() &&
                     retry.GetLinks().at(0).GetSpanContext().span_id() == send.GetSpanId(),
                 "the retry starts a trace, and links to the append");
}

}  // namespace

int main() { return example::run(follow_an_order); }
