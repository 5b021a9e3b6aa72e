#include "runtime/store/backend.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <cassert>
#include <onceward/json.hpp>

namespace onceward::detail {

TakenOver::TakenOver(std::vector<EventId> ids)
    : Error{"the event was erased, or its lease ran out and another claim has taken it over"},
      ids_{std::move(ids)} {}

bool TakenOver::includes(const EventId& id) const { return std::ranges::count(ids_, id) > 0; }

void Session::run_handlers_sql(std::span<const std::vector<UserSql>> events) {
  assert(events.size() == 1);
  for (const auto& [sql, values] : events.front()) run_user_sql(*sql, values);
}

bool Session::commit_and_begin(const std::optional<Receipt>& /*receipt*/) {
  commit();
  return false;
}

void Session::must_finish(std::span<const RowRef> rows, Finish how) {
  if (auto lost = finish(rows, how); !lost.empty()) throw TakenOver{std::move(lost)};
}

bool is_contention(const StoreError& error) {
  return dynamic_cast<const Contention*>(&error) != nullptr;
}

bool is_transient(const StoreError& error) {
  return is_contention(error) || dynamic_cast<const Unavailable*>(&error) != nullptr ||
         dynamic_cast<const CommitUnknown*>(&error) != nullptr;
}

std::vector<std::string> kept_tags_in(std::string_view array) {
  std::vector<std::string> tags;
  try {
    json::each_element(array, [&](std::string_view tag) { tags.push_back(json::unquote(tag)); });
  } catch (const json::Malformed&) {
    throw StoreError{"the column keep of outbox_settings is no list of tags; empty that list"};
  }
  return tags;
}

void refuse_aborted() {
  throw StoreError{
      "the handler passed its deadline, or its relay stopped, so it can commit nothing"};
}

void refuse_ended_early() {
  throw StoreError{
      "the transaction ended early; let its errors pass, and do not commit or roll back inside it"};
}

void refuse_failed_hook(std::string_view hook, const std::exception& error) {
  throw Unavailable{fmt::format("cannot make a connection, as {} threw: {}", hook, error.what())};
}

void refuse_append_outside_transaction() {
  throw InvalidInput{
      "no transaction is open there; begin one, so that the event commits with your change"};
}

void refuse_foreign_receipts(std::string_view slice) {
  throw StoreError{fmt::format(
      "the table {0}_receipts exists, but Onceward did not create it; rename that table, or use a "
      "name that does not start with \"{0}.\". If outbox_slices was emptied, run `onceward "
      "migrate`",
      slice)};
}

void refuse_missing_receipts(std::string_view slice) {
  throw StoreError{
      fmt::format("the table {0}_receipts is missing, and migrations are off; run `onceward "
                  "migrate --slice {0}`",
                  slice)};
}

}  // namespace onceward::detail
