#pragma once

#include <map>
#include <onceward/operations.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace onceward::detail {

/// The start of an error's first line, with `#` for each number, UUID, or other word that looks
/// like an id. The code after `HTTP`, `status` or `answered` stays, as it tells causes apart.
std::string error_pattern(std::string_view error);

/// The `Cause::id` of a dead letter.
std::string cause_id(const Row& row);

/// Throws `InvalidInput` unless `id` has the form of a `Cause::id`.
void check_cause_id(std::string_view id);

/// Groups dead letters by cause, in bounded memory.
class CauseCounter {
 public:
  void add(const Row& dead_letter);

  /// As `Operations::causes` gives them.
  [[nodiscard]] std::vector<Cause> causes() const;

 private:
  using Subscriber = std::optional<std::string>;

  std::map<std::pair<Subscriber, std::string>, Cause> by_pattern_;
  std::map<Subscriber, Cause> others_;
};

}  // namespace onceward::detail
