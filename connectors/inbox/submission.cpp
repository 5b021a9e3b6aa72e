#include "connectors/inbox/submission.hpp"

#include <spdlog/fmt/fmt.h>
#include <spdlog/fmt/ranges.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <map>

#include "connectors/http/exchange.hpp"
#include "runtime/transaction/former_keys.hpp"
#include "runtime/transaction/transaction_core.hpp"

namespace onceward::inbox {
namespace {

/// Long enough for another inbox's commit of the same request.
constexpr Duration lock_wait{20};

/// The inbox runs no statement of its own, so it needs no driver.
struct NoDriver {
  struct Database;
  struct OwnTransaction;
};

http::Response success(const Submission& submission, std::span<const Appended> appended) {
  std::vector<std::string> ids;
  for (const Appended& each : appended) ids.push_back('"' + each.id.str() + '"');
  return http::json_response(submission.batch
                                 ? fmt::format(R"({{"ids":[{}]}})", fmt::join(ids, ","))
                                 : fmt::format(R"({{"id":{}}})", ids.front()),
                             submission.status);
}

/// Lends the events of several submissions to one list, as a payload may be too large to copy.
class Pooled {
 public:
  explicit Pooled(std::vector<Submission*> lenders) : lenders_{std::move(lenders)} {
    std::size_t count = 0;
    for (const Submission* each : lenders_) count += each->events.size();
    events_.reserve(count);
    for (Submission* each : lenders_) std::ranges::move(each->events, std::back_inserter(events_));
  }
  Pooled(const Pooled&) = delete;
  Pooled& operator=(const Pooled&) = delete;
  ~Pooled() {
    auto lent = events_.begin();
    for (Submission* each : lenders_) {
      for (NewEvent& event : each->events) event = std::move(*lent++);
    }
  }

  [[nodiscard]] std::span<const NewEvent> events() const { return events_; }

 private:
  std::vector<Submission*> lenders_;
  std::vector<NewEvent> events_;
};

std::map<const NewEvent*, EventId> known_by_former_keys(AnyTransaction& tx, Group group) {
  std::vector<detail::FormerKey> keys;
  for (const Submission& each : group) {
    if (each.former_key) keys.push_back({each.events.data(), *each.former_key});
  }
  return detail::find_by_former_keys(detail::Access::transaction(tx), keys);
}

Responses append_together(AnyTransaction& tx, Group group) {
  const auto known = known_by_former_keys(tx, group);
  std::vector<Submission*> others;
  for (Submission& each : group) {
    if (!known.contains(each.events.data())) others.push_back(&each);
  }
  const std::vector<Appended> appended = tx.append_all(Pooled{std::move(others)}.events());
  std::span<const Appended> rest{appended};
  Responses responses;
  for (const Submission& each : group) {
    if (const auto first = known.find(each.events.data()); first != known.end()) {
      responses.push_back(success(each, std::array{Appended{first->second}}));
      continue;
    }
    responses.push_back(success(each, rest.first(each.events.size())));
    rest = rest.subspan(each.events.size());
  }
  return responses;
}

http::Response append_once(const Transaction<NoDriver>& outer, Submission& submission) {
  const IdempotencyKey& given = submission.idempotency.value();
  auto [verdict, stored, message] =
      outer.respond({given.scope, given.key}, given.identity, [&](AnyTransaction& tx) {
        return Response{submission.status, append_together(tx, {&submission, 1}).front().body};
      });
  if (verdict == Verdict::conflict) return http::problem(422, message);
  if (verdict == Verdict::invalid_id) return http::problem(400, message);
  http::Response response = http::json_response(std::move(stored.body), stored.status);
  if (verdict == Verdict::duplicate) response.headers.push_back({"Idempotent-Replayed", "true"});
  return response;
}

}  // namespace

std::pair<bool, std::string_view> rank_of(const Submission& submission) {
  std::string_view name;
  if (submission.idempotency) {
    name = submission.idempotency->key;
  } else if (!submission.events.empty() && submission.events.front().options.operation_id) {
    name = *submission.events.front().options.operation_id;
  }
  return std::pair{submission.idempotency.has_value(), name};
}

Responses commit(const AnyStore& store, Group group) {
  const auto plain = static_cast<std::size_t>(
      std::ranges::count_if(group, [](const Submission& each) { return !each.idempotency; }));
  Responses responses;
  bool began = false;
  const auto append_group = [&](detail::TransactionCore& transaction) {
    began = true;
    Transaction<NoDriver> tx{transaction};
    responses = append_together(tx, group.first(plain));
    for (Submission& each : group.subspan(plain)) responses.push_back(append_once(tx, each));
  };
  try {
    detail::run_transaction(*detail::Access::core(store), detail::Purpose::application,
                            {.lock_wait = lock_wait}, append_group);
  } catch (const Contention& error) {
    // No request is to blame for a wait for the transaction itself.
    if (!began) throw;
    throw Blocked{error.what()};
  }
  return responses;
}

}  // namespace onceward::inbox
