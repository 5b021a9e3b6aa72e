#pragma once

#include <array>
#include <functional>
#include <onceward/operations.hpp>
#include <string>
#include <string_view>

#include "connectors/admin/paced.hpp"
#include "connectors/http/exchange.hpp"

namespace onceward::admin {

/// The dashboard's questions and repairs. `types.d.ts` has the shapes of their answers.
/// Thread-safe. Its calls throw what `Operations` does.
class Api {
 public:
  explicit Api(std::function<AnyStore()> store) : store_{std::move(store)} {}

  /// `name` is what follows `/api/` in the path.
  http::Response answer(std::string_view name, const http::Request& request);

  Paced<Backlog>::Answer backlog();

  /// How long the first timer has been due, or zero if none is.
  Duration timer_lag();

  /// Makes the cheapest query that there is.
  void ping();

 private:
  /// A query or a form-encoded body.
  using Form = std::string_view;

  /// The period that a chart shows.
  struct Range {
    std::string_view name;
    Duration step;
    Paced<std::string> activity{100};
  };

  http::Response get_pulse(Form form);
  http::Response get_backlog(Form form);
  http::Response get_activity(Form form);
  http::Response get_causes(Form form);
  http::Response get_doctor(Form form);
  http::Response get_events(Form form);
  http::Response get_event(Form form);
  http::Response get_timers(Form form);
  http::Response get_count(Form form);
  http::Response post_requeue(Form form);
  http::Response post_discard(Form form);
  http::Response post_retry(Form form);
  http::Response post_pause(Form form);
  http::Response post_resume(Form form);

  [[nodiscard]] Operations operations() const { return Operations{store_()}; }
  void forget_counts();

  std::function<AnyStore()> store_;
  Paced<bool> pulse_{20};
  Paced<Backlog> backlog_{50};
  Paced<Duration> timer_lag_{50};
  Paced<std::string> causes_{50};
  Paced<std::string> diagnosis_{200};
  std::array<Range, 3> ranges_{{{"5m", std::chrono::seconds{5}},
                                {"1h", std::chrono::minutes{1}},
                                {"24h", std::chrono::minutes{30}}}};
};

}  // namespace onceward::admin
