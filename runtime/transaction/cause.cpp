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

Headers CauseScope::heritage() {
  Headers passed;
  if (innermost_cause == nullptr) return passed;
  const CauseScope& cause = *innermost_cause;
  bool is_one_trace = true;
  for (const auto& header : cause.deliveries_.front().event().headers) {
    if (!is_of_trace(header) && std::ranges::count(cause.names_, header.first) == 0) continue;
    const auto has_it = [&](const Delivery& each) {
      const auto found = each.event().headers.find(header.first);
      return found != each.event().headers.end() && *found == header;
    };
    if (std::ranges::all_of(cause.deliveries_, has_it)) {
      passed.insert(header);
    } else if (is_of_trace(header)) {
      is_one_trace = false;
    }
  }
  if (!is_one_trace) std::erase_if(passed, is_of_trace);
  return passed;
}

void inherit(Headers& own, const Headers& heritage) {
  const bool has_trace = std::ranges::any_of(own, is_of_trace);
  for (const auto& header : heritage) {
    if (!has_trace || !is_of_trace(header)) own.insert(header);
  }
}

}  // namespace onceward::detail
