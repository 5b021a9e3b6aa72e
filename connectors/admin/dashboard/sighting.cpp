#include "connectors/admin/dashboard/sighting.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <charconv>
#include <cstring>

#include "connectors/http/text.hpp"
#include "runtime/base/bytes.hpp"

namespace onceward::admin {
namespace {

/// They must fit the listener's limit on a body.
constexpr std::int64_t most_marks = 500;
constexpr std::size_t rows_per_page = 1000;
constexpr int hex = 16;

// A row that was requeued and failed again is a new dead letter, so its time counts.
std::uint64_t mark_of(const Row& row, Timestamp failed_at) {
  const std::string digest = detail::sha256(fmt::format(
      "{} {} {}", row.id.str(), failed_at.time_since_epoch().count(), row.subscriber.value_or("")));
  std::uint64_t mark = 0;
  std::memcpy(&mark, digest.data(), sizeof mark);
  return mark;
}

template <class Number>
Number read_number(std::string_view text) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, hex);
  if (text.empty() || error != std::errc{} || end != text.data() + text.size()) {
    throw InvalidInput{
        "the dead letters to repair are not named as their count gave them; reload "
        "the page"};
  }
  return number;
}

}  // namespace

Sighting Sighting::take(const Operations& operations, const Filter& filter) {
  Sighting seen;
  std::uint64_t sum = 0;
  PageRequest request{.state = RowState::failed, .limit = rows_per_page};
  do {
    Page page = operations.list(filter, request);
    for (const Row& row : page.rows) {
      const Timestamp failed_at = row.finished_at.value_or(Timestamp{});
      const std::uint64_t mark = mark_of(row, failed_at);
      sum += mark;
      if (++seen.count_ <= most_marks) seen.marks_.push_back(mark);
      seen.failed_by_ = std::max(seen.failed_by_, failed_at);
      if (row.subscriber) seen.subscribers_.insert(*row.subscriber);
    }
    request.cursor = std::move(page.next);
  } while (!request.cursor.empty());
  if (seen.count_ > most_marks) seen.marks_ = {sum};
  std::ranges::sort(seen.marks_);
  return seen;
}

Sighting Sighting::parse(std::string_view text) {
  std::vector<std::string_view> parts = http::split(text, ".");
  if (parts.size() < 2) parts.resize(2);
  Sighting seen;
  seen.count_ = read_number<std::int64_t>(parts[0]);
  seen.failed_by_ = Timestamp{Duration{read_number<std::int64_t>(parts[1])}};
  for (std::size_t at = 2; at < parts.size(); ++at) {
    seen.marks_.push_back(read_number<std::uint64_t>(parts[at]));
  }
  std::ranges::sort(seen.marks_);
  return seen;
}

std::string Sighting::str() const {
  std::string text = fmt::format("{:x}.{:x}", count_, failed_by_.time_since_epoch().count());
  for (const std::uint64_t mark : marks_) text += fmt::format(".{:x}", mark);
  return text;
}

bool Sighting::covers(const Sighting& later) const {
  return std::ranges::includes(marks_, later.marks_);
}

}  // namespace onceward::admin
