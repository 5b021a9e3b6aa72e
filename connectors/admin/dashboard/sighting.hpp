#pragma once

#include <cstdint>
#include <onceward/operations.hpp>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace onceward::admin {

/// The dead letters that a filter selected at one moment. The page gets it as text when it asks for
/// a confirmation and sends it back with the answer, so any worker can check it.
class Sighting {
 public:
  /// Reads every dead letter that `filter` selects. Throws what `Operations` does.
  static Sighting take(const Operations& operations, const Filter& filter);

  /// Reads what `str` gave. Throws `InvalidInput`.
  static Sighting parse(std::string_view text);

  /// At most 9 KiB, of characters that need no escape in JSON or in a form.
  [[nodiscard]] std::string str() const;

  [[nodiscard]] std::int64_t count() const { return count_; }

  /// When the last of them failed.
  [[nodiscard]] Timestamp failed_by() const { return failed_by_; }

  /// Whose they are. `str` leaves these out.
  [[nodiscard]] const std::set<std::string>& subscribers() const { return subscribers_; }

  /// Whether every dead letter of `later` is surely one of these. Of more than 500 it knows only
  /// whether they are all the same.
  [[nodiscard]] bool covers(const Sighting& later) const;

 private:
  std::int64_t count_ = 0;
  Timestamp failed_by_{};
  std::set<std::string> subscribers_;
  std::vector<std::uint64_t> marks_;  ///< Sorted: one for each row, or else their sum.
};

}  // namespace onceward::admin
