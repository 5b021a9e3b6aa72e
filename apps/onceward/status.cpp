#include <algorithm>
#include <chrono>
#include <onceward/json.hpp>

#include "commands.hpp"
#include "database.hpp"
#include "message.hpp"
#include "output.hpp"

namespace onceward::cli {
namespace {

using Row = std::vector<std::string>;

std::string json_members(const Counts& counts) {
  return R"("pending":)" + std::to_string(counts.pending) +       //
         R"(,"running":)" + std::to_string(counts.running) +      //
         R"(,"processed":)" + std::to_string(counts.processed) +  //
         R"(,"failed":)" + std::to_string(counts.failed) +        //
         R"(,"oldest_pending_ms":)" + std::to_string(counts.oldest_pending.count());
}

std::string as_json(const Status& status) {
  std::string line = "{" + json_members(status.counts) + R"(,"subscribers":[)";
  for (const SubscriberStatus& subscriber : status.subscribers) {
    if (line.back() != '[') line += ',';
    line += R"({"name":)" + json::quote(subscriber.name);
    line += subscriber.paused ? R"(,"paused":true,)" : R"(,"paused":false,)";
    line += json_members(subscriber.counts) + "}";
  }
  return line + "]}\n";
}

/// In the largest unit of which at least two have passed.
std::string roughly(Duration age) {
  using namespace std::chrono_literals;
  for (const Duration unit : {Duration{24h}, Duration{1h}, Duration{1min}, Duration{1s}}) {
    if (age >= 2 * unit) return format_duration(age - age % unit);
  }
  return format_duration(age);
}

Row table_row(std::string name, const Counts& counts) {
  return {std::move(name),
          std::to_string(counts.pending),
          std::to_string(counts.running),
          std::to_string(counts.processed),
          std::to_string(counts.failed),
          counts.oldest_pending > Duration{} ? roughly(counts.oldest_pending) : "-"};
}

std::size_t characters(std::string_view text) {
  return static_cast<std::size_t>(std::ranges::count_if(
      text, [](char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) != 0x80U; }));
}

/// The first column is set to the left, and the others to the right.
std::string aligned(const std::vector<Row>& rows) {
  std::vector<std::size_t> widths(rows.front().size());
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], characters(row[i]));
  }
  std::string table;
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - characters(row[i]), ' ');
      table += i == 0 ? row[i] + padding : "  " + padding + row[i];
    }
    table += '\n';
  }
  return table;
}

std::string as_table(const Status& status) {
  std::vector<Row> rows{
      {"subscriber", "pending", "running", "processed", "failed", "oldest pending"}};
  for (const auto& [name, paused, counts] : status.subscribers) {
    rows.push_back(table_row(printable(name) + (paused ? " (paused)" : ""), counts));
  }
  rows.push_back(table_row("(all rows)", status.counts));
  return aligned(rows);
}

}  // namespace

void run_status(const Settings& settings, const StatusFlags& flags) {
  const Status status = open_database(settings.address, Migrate::never)->store().status();
  print(flags.json ? as_json(status) : as_table(status));
}

}  // namespace onceward::cli
