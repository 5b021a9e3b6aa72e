#pragma once

#include <chrono>
#include <onceward/http.hpp>
#include <onceward/store.hpp>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace onceward::inbox {

struct IdempotencyKey {
  std::string scope;  ///< Each route has its own.
  std::string key;
  std::string identity;  ///< Of the request that it came with.
  /// A repeat that comes while this request is in flight gets 409, and does not wait for its
  /// answer.
  bool exclusive = false;
};

/// The events of one request, which are stored all or none.
struct Submission {
  std::vector<NewEvent> events{};
  int status = 0;      ///< Of a success.
  bool batch = false;  ///< A success gives `ids`, and not `id`.
  std::optional<IdempotencyKey> idempotency{};
  std::optional<std::string> former_key{};  ///< As in `Received`, for its only event.
  http::Reply reply{};
  /// When it first met another transaction's lock, with no other request beside it.
  std::optional<std::chrono::steady_clock::time_point> blocked_since{};
};

using Group = std::span<Submission>;
using Responses = std::vector<http::Response>;

/// The order of a group: those without an idempotency key come first. Beyond that, it makes two
/// inboxes that get the same requests take their locks in the same order.
std::pair<bool, std::string_view> rank_of(const Submission& submission);

/// Another transaction is in the way of one of a group's requests. Nothing was committed.
class Blocked : public StoreError {
 public:
  using StoreError::StoreError;
};

/// Stores a group that is in order, in one transaction, and gives the answer to each. It waits only
/// a moment for a row that is locked, and then throws `Blocked`.
Responses commit(const AnyStore& store, Group group);

}  // namespace onceward::inbox
