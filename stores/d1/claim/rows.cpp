#include "stores/d1/claim/rows.hpp"

#include <algorithm>
#include <map>
#include <onceward/options.hpp>

#include "runtime/base/bytes.hpp"
#include "runtime/event/event_format.hpp"

namespace onceward::d1 {

using namespace detail;

ClaimedRow read_row(Record& record) {
  const auto count = [&](const char* column) {
    return static_cast<int>(std::clamp<std::int64_t>(record[column].integer(), 0, unlimited));
  };
  ClaimedRow row;
  row.ref.id = record["id"].id();
  row.event.id = EventId::parse(record["origin_id"].text()).value_or(row.ref.id);
  row.event.tag = record["event_tag"].text();
  row.event.key = record["ordering_key"].optional_text();
  if (const auto group = record["group_hex"].optional_text()) row.event.group = from_hex(*group);
  row.event.payload = record["payload"].text();
  row.event.created_at = record["created_at"].time().value_or(Timestamp{});
  row.event.attempt = count("attempts");
  row.headers_json = record["headers"].text();
  row.expired = count("expired") != 0;
  row.suspect = count("suspect") != 0;
  row.had_before = count("had_before") != 0;
  row.expiries = count("expiries");
  row.put_offs = count("put_offs");
  row.lacks_receipt = count("lacks_receipt") != 0;

  // The API replaces bytes that are not UTF-8, which shows in the size.
  const std::size_t received_bytes = row.event.payload.size() + row.event.tag.size() +
                                     row.event.key.value_or("").size() + row.headers_json.size();
  if (count("is_blob") != 0) {
    row.defect = "the payload is a BLOB; insert it as text";
  } else if (std::cmp_not_equal(received_bytes, record["text_bytes"].integer())) {
    row.defect = "the payload, tag, key or headers are not UTF-8 text";
  } else {
    row.defect = size_defect(row.event.payload.size(), row.headers_json.size());
  }
  if (row.defect) {
    row.event.payload.clear();
    row.headers_json.clear();
  }
  return row;
}

void sort_oldest_first(std::vector<Record>& records) {
  using Place = std::pair<std::int64_t, std::int64_t>;
  std::ranges::sort(records, {},
                    [](const Record& record) { return record.at("position").integer(); });
  std::map<std::string, Place> heads;
  std::multimap<Place, Record> sorted;
  for (Record& record : records) {
    Place place{record["available_at"].integer(), record["row"].integer()};
    if (const auto key = record["ordering_key"].optional_text()) {
      place = heads.try_emplace(*key, place).first->second;
    }
    sorted.emplace(place, std::move(record));
  }
  records.clear();
  for (auto& [place, record] : sorted) records.push_back(std::move(record));
}

}  // namespace onceward::d1
