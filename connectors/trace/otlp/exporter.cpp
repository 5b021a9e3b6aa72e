// Gives spans their ids, and samples them.

#include <unistd.h>

#include <cmath>
#include <onceward/trace.hpp>

#include "connectors/trace/otlp/sender.hpp"

namespace onceward::trace {
namespace {

/// The default of OpenTelemetry's SDKs.
constexpr std::size_t most_links = 128;
constexpr std::uint8_t sampled_flag = 1;
constexpr std::uint8_t random_flag = 2;

class ExportedSpan final : public Span {
 public:
  /// With no `queue`, the span is not sampled.
  ExportedSpan(Context context, SpanStart start, std::shared_ptr<SpanQueue> queue)
      : context_{std::move(context)}, start_{std::move(start)}, queue_{std::move(queue)} {}

  [[nodiscard]] Context context() const override { return context_; }

  void end(SpanEnd end) override {
    if (!queue_) return;
    std::vector<Context>& links = start_.links;
    const std::size_t dropped_links = links.size() - std::min(links.size(), most_links);
    links.resize(links.size() - dropped_links);
    links.shrink_to_fit();
    queue_->push({context_, std::move(start_), std::move(end), dropped_links, started_at_,
                  std::chrono::steady_clock::now() - began_});
  }

 private:
  Context context_;
  SpanStart start_;
  std::shared_ptr<SpanQueue> queue_;
  std::chrono::system_clock::time_point started_at_ = std::chrono::system_clock::now();
  std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
};

void fill_randomly(std::span<std::uint8_t> id) {
  if (getentropy(id.data(), id.size()) != 0) throw Error{"the system gave no random bytes"};
}

// The last seven bytes of a trace's id are the ones that W3C Trace Context wants random.
bool is_within(double ratio, const Context& context) {
  std::uint64_t random = 0;
  for (const std::uint8_t byte : std::span{context.trace_id}.last<7>())
    random = random << 8U | byte;
  return random >= static_cast<std::uint64_t>(std::ldexp(1 - ratio, 56));
}

Context new_context(const std::optional<Context>& parent, const Sampler& sampler) {
  Context context = parent.value_or(Context{});
  if (!parent) fill_randomly(context.trace_id);
  fill_randomly(context.span_id);
  const bool is_sampled =
      parent && sampler.follows_parent ? parent->is_sampled() : is_within(sampler.ratio, context);
  context.flags = (context.flags & random_flag) | (is_sampled ? sampled_flag : 0);
  return context;
}

void check_bounds(const ExporterOptions& options) {
  const auto require = [](bool holds, const std::string& rule) {
    if (!holds) throw InvalidInput{"the exporter's " + rule};
  };
  const double ratio = options.sampler.ratio;
  require(ratio >= 0 && ratio <= 1, "sampler.ratio must be from 0 to 1");
  require(options.max_queue_spans > 0 && options.max_queue_bytes > 0 && options.max_batch_spans > 0,
          "max_queue_spans, max_queue_bytes and max_batch_spans must be at least 1");
  require(options.timeout > Duration::zero(), "timeout must be at least 1ms");
  for (const Duration each :
       {options.timeout, options.batch_delay, options.retry_for, options.flush_timeout}) {
    require(each >= Duration::zero() && each <= limits::duration,
            "durations must be from 0 to " + format_duration(limits::duration));
  }
}

}  // namespace

struct Exporter::State {
  Sampler sampler;
  /// Spans share it, as one may outlive the exporter.
  std::shared_ptr<SpanQueue> queue;
  std::mutex stopping;
  std::optional<SpanSender> sender;
};

Exporter::Exporter(const ExporterOptions& options) : state_{std::make_unique<State>()} {
  check_bounds(options);
  state_->sampler = options.sampler;
  state_->queue = std::make_shared<SpanQueue>(options);
  state_->sender.emplace(options, state_->queue);
}

Exporter::~Exporter() = default;

std::shared_ptr<Span> Exporter::start(SpanStart start) {
  Context context = new_context(start.parent, state_->sampler);
  std::shared_ptr<SpanQueue> queue = context.is_sampled() ? state_->queue : nullptr;
  return std::make_shared<ExportedSpan>(std::move(context), std::move(start), std::move(queue));
}

void Exporter::stop() {
  const std::scoped_lock lock{state_->stopping};
  state_->sender.reset();
}

std::size_t Exporter::dropped() const { return state_->queue->dropped(); }

}  // namespace onceward::trace
