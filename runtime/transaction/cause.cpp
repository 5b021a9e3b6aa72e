#include "runtime/transaction/cause.hpp"

#include <algorithm>
#include <utility>

#include "runtime/base/text/text.hpp"

namespace onceward::detail {
namespace {

thread_local const CauseScope* innermost_cause = nullptr;

bool is_of_trace(const Headers::value_type& header) {
  return is_spelled(header.first, "traceparent") || is_spelled(header.first, "tracestate");
}

}  // namespace

CauseScope::CauseScope(std::span<const Delivery> deliveries, std::span<const std::string> names)
    : deliveries_{deliveries}, names_{names}, outer_{std::exchange(innermost_cause, this)} {}

CauseScope::~CauseScope() { innermost_cause = outer_; }

Heritage CauseScope::heritage() {
  if (innermost_cause == nullptr) return {};
  return {innermost_cause->shared_headers(), innermost_cause->shared_group()};
}

Headers CauseScope::shared_headers() const {
  Headers passed;
  bool is_one_trace = true;
  for (const auto& header : deliveries_.front().event().headers) {
    if (!is_of_trace(header) && std::ranges::count(names_, header.first) == 0) continue;
    const auto has_it = [&](const Delivery& each) {
      const auto found = each.event().headers.find(header.first);
      return found != each.event().headers.end() && *found == header;
    };
    if (std::ranges::all_of(deliveries_, has_it)) {
      passed.insert(header);
    } else if (is_of_trace(header)) {
      is_one_trace = false;
    }
  }
  if (!is_one_trace) std::erase_if(passed, is_of_trace);
  return passed;
}

std::optional<std::string> CauseScope::shared_group() const {
  const std::optional<std::string>& group = deliveries_.front().event().group;
  const auto has_it = [&](const Delivery& each) { return each.event().group == group; };
  return group && std::ranges::all_of(deliveries_, has_it) ? group : std::nullopt;
}

void inherit(AppendOptions& own, const Heritage& heritage) {
  if (!own.group) own.group = heritage.group;
  const bool has_trace = std::ranges::any_of(own.headers, is_of_trace);
  for (const auto& header : heritage.headers) {
    if (!has_trace || !is_of_trace(header)) own.headers.insert(header);
  }
}

}  // namespace onceward::detail
