// The trace library. tests/clients/traces has what a collector gets from a worker.

#include <onceward/trace.hpp>

#include "tests/relay/calls_out.hpp"
#include "tests/support/http.hpp"
#include "tests/support/stores.hpp"

namespace onceward::test {
namespace {

using namespace std::chrono_literals;

const std::string parent_one = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
const std::string parent_two = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-00";

/// An application's tracer. It notes each span as one line, when that ends.
class NotingTracer final : public trace::Tracer {
 public:
  std::shared_ptr<trace::Span> start(trace::SpanStart start) override {
    std::string line = start.name;
    if (start.parent) line += ", child of " + start.parent->traceparent();
    for (const trace::Context& link : start.links) line += ", link " + link.traceparent();
    return std::make_shared<Noted>(*this, line + described(start.attributes));
  }

  [[nodiscard]] std::optional<trace::Context> current() const override { return active; }

  trace::Context given{.trace_id = {1}, .span_id = {2}, .flags = 1, .state = "mine=1"};
  std::optional<trace::Context> active;
  Journal<std::string> spans;

 private:
  class Noted final : public trace::Span {
   public:
    Noted(const NotingTracer& tracer, std::string line)
        : tracer_{&tracer}, line_{std::move(line)} {}
    [[nodiscard]] trace::Context context() const override { return tracer_->given; }
    void end(trace::SpanEnd end) override {
      tracer_->spans.add(line_ + described(end.attributes) + (end.error ? ": " + *end.error : ""));
    }

   private:
    const NotingTracer* tracer_;
    std::string line_;
  };

  static std::string described(const std::vector<trace::Attribute>& attributes) {
    std::string text;
    for (const auto& [name, value] : attributes) {
      if (name == "error.type") text += ", " + std::get<std::string>(value);
      if (name.ends_with("message_count")) text += ", of " + std::to_string(std::get<1>(value));
    }
    return text;
  }
};

using Spans = std::vector<std::string>;

Headers headers_of(const trace::Context& context) {
  return {{"traceparent", context.traceparent()}, {"tracestate", context.state}};
}

TEST_CASE("a traceparent is read as W3C Trace Context says") {
  const auto read = [](const std::string& value) {
    const auto context = trace::Context::from({{"TraceParent", value}});
    return context ? context->traceparent() : "none";
  };
  CHECK(read(parent_one) == parent_one);
  CHECK(read("cc" + parent_two.substr(2) + "-later") == parent_two);
  for (const std::string& bad :
       {std::string{}, parent_one + "-", parent_one.substr(1), "ff" + parent_one.substr(2),
        "00-" + std::string(32, '0') + parent_one.substr(35), "00-0AF" + parent_one.substr(6),
        parent_one.substr(0, 36) + std::string(16, '0') + "-01"}) {
    CHECK(read(bad) == "none");
  }
  const auto state = [](const std::string& value) {
    return trace::Context::from({{"traceparent", parent_one}, {"tracestate", value}}).value().state;
  };
  CHECK(state("a=1,b=2") == "a=1,b=2");
  CHECK(state("a=1\r\nb: 2").empty());
  CHECK(state("a=" + std::string(600, 'x')).empty());
}

TEST_CASE("a batch links to each trace once, and what it appends has the batch's span") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  box.append_all({1, 2}, {.headers = {{"traceparent", parent_one}, {"TraceState", "theirs=1"}}});
  box.append(3, {.headers = {{"TRACEPARENT", parent_two}}});
  box.append(4, {.headers = {{"traceparent", "nonsense"}}});
  const auto tracer = std::make_shared<NotingTracer>();
  box.store.around(trace::Appends{tracer});
  Relay relay{box.store, box.logged()};
  relay.around(trace::Attempts{tracer});
  relay.on<Ping>("s").adds_batch(
      [](std::span<const Ping>, Transaction& tx) { tx.append({"Next", "{}"}); });

  testing::drain(relay);
  CHECK(tracer->spans.entries() ==
        Spans{"process Ping, link " + parent_one + ", link " + parent_two + ", of 4"});
  CHECK(testing::appended(box.store).back().headers == headers_of(tracer->given));
}

TEST_CASE("an asynchronous call has one span, which ends with its commit") {
  ON_EACH_STORE(kind);
  Outbox box{kind};
  box.append(41'234, {.headers = {{"traceparent", parent_one}}});
  const auto tracer = std::make_shared<NotingTracer>();
  const CallsOut calls;
  Relay relay{box.store, box.logged({.retry_delay = 1h})};
  relay.around(trace::Attempts{tracer});
  relay.on<Ping>("s").calls_async(calls);
  relay.start();

  const Pending pending = calls.take(41'234);
  CHECK(pending.event().headers == headers_of(tracer->given));
  CHECK(tracer->spans.entries().empty());
  pending.commit([](Transaction&) { throw Error{"no account 41234"}; });
  CHECK(eventually([&] { return !tracer->spans.entries().empty(); }));
  relay.stop();
  CHECK(tracer->spans.entries() ==
        Spans{"process Ping, child of " + parent_one + ", failed: no account <hidden>"});
}

TEST_CASE("an append takes a span under the current one, unless it has a trace of its own") {
  Outbox box{StoreKind::sqlite};
  const auto tracer = std::make_shared<NotingTracer>();
  tracer->active = trace::Context::from({{"traceparent", parent_one}});
  box.store.around(trace::Appends{tracer});
  const Headers own{{"Traceparent", parent_two}};

  box.append(1);
  box.append(2, {.headers = own});
  CHECK_THROWS_AS(box.append({"Ping", "not JSON"}), InvalidInput);
  const Headers given = headers_of(std::exchange(tracer->given, {}));
  box.append_all({3, 4});

  const std::string sent = "send Ping, child of " + parent_one;
  CHECK(tracer->spans.entries() == Spans{sent, sent + ", failed: ", sent + ", of 2"});
  std::vector<Headers> stored;
  for (const Event& event : testing::appended(box.store)) stored.push_back(event.headers);
  CHECK(stored == std::vector<Headers>{given, own, {}, {}});
}

TEST_CASE("an exporter whose collector hangs keeps a bounded queue, and counts the rest") {
  const Socket silent = Socket::listen();
  const CapturedLog log;
  trace::ExporterOptions options{.url = url_at(silent.port(), "/v1/traces"),
                                 .timeout = 1h,
                                 .flush_timeout = 1ms,
                                 .log_sink = log_to(log.logger())};
  SECTION("in spans") { options.max_queue_spans = 10; }
  SECTION("in bytes") { options.max_queue_bytes = 100'000; }
  trace::Exporter exporter{options};
  const auto late = exporter.start({});

  for (int n = 0; n < 100; ++n) exporter.start({.name = std::string(10'000, 'x')})->end({});
  // One batch may be on its way.
  CHECK(exporter.dropped() >= 80);
  CHECK(exporter.dropped() < 100);
  exporter.stop();
  CHECK(exporter.dropped() == 100);
  CHECK(eventually([&] { return log.has("warning", "dropped_in_all=100"); }));
  late->end({});
  CHECK(exporter.dropped() == 101);
}

TEST_CASE("an exporter refuses bad options, and does not quote a header") {
  const Socket silent = Socket::listen();
  const std::string url = url_at(silent.port());
  CHECK_THROWS_WITH(trace::Exporter({.url = "collector"}), contains("must start with"));
  CHECK_THROWS_WITH(trace::Exporter({.url = url, .sampler = {1.5}}), contains("sampler.ratio"));
  CHECK_THROWS_WITH(trace::Exporter({.url = url, .max_batch_spans = 0}),
                    contains("max_batch_spans"));
  CHECK_THROWS_WITH(trace::Exporter({.url = url, .headers = {{"key", "hush\r\nHost: x"}}}),
                    contains("header") && !contains("hush"));
}

}  // namespace
}  // namespace onceward::test
