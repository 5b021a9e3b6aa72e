#include "connectors/attach/link.hpp"

#include <spdlog/fmt/fmt.h>

#include <utility>

namespace onceward::attach {

std::optional<Message> Link::read() {
  try {
    std::optional<Message> message = read_next();
    if (!message) lose();
    return message;
  } catch (const InvalidInput& error) {
    lose();
    throw InvalidInput{fmt::format("line {} from the client: {}", lines_.number(), error.what())};
  }
}

std::optional<Message> Link::read_next() {
  while (const std::optional<std::string_view> line = lines_.next()) {
    Message message = read_message(*line);
    const bool is_hello = std::holds_alternative<Hello>(message);
    if (is_hello == std::exchange(has_greeted_, true)) {
      throw InvalidInput{R"(the first message must be "hello", and no other may be)"};
    }
    if (!std::holds_alternative<OfRun>(message)) return message;
    pass_on(std::get<OfRun>(std::move(message)));
  }
  return std::nullopt;
}

void Link::pass_on(OfRun message) {
  const std::scoped_lock lock{mutex_};
  if (is_lost_) return;
  const auto run = runs_.find(message.id);
  if (run == runs_.end() || run->second.has_ended) {
    throw InvalidInput{fmt::format("the run {} was never sent, or has ended",
                                   static_cast<std::int64_t>(message.id))};
  }
  run->second.take(std::move(message.report));
}

void Link::OpenRun::take(detail::reports::Report report) {
  if (const auto* started = std::get_if<detail::reports::Started>(&report)) {
    reach(started->step, steps - 1);
    if (started->is_last) steps = step + 1;
  } else if (const auto* wish = std::get_if<detail::reports::WantsScript>(&report)) {
    if (!may_commit) throw InvalidInput{R"("prepare" is only for a handler of the kind "calls")"};
    reach(wish->step, steps - 1);
    if (wish->event >= events_per_step) {
      throw InvalidInput{
          fmt::format(R"("event" is {}, but can be at most {})", wish->event, events_per_step - 1)};
    }
  } else if (const auto* ended = std::get_if<detail::reports::Ended>(&report)) {
    reach(ended->step, ended->failure ? steps - 1 : steps);
    has_ended = true;
  }
  constexpr std::size_t most_waiting = 10'000;
  if (reports.size() >= most_waiting) throw InvalidInput{"the run has had too many messages"};
  reports.push_back(std::move(report));
  arrived.notify_one();
}

void Link::OpenRun::reach(std::size_t reported, std::size_t limit) {
  if (reported < step || reported > limit) {
    throw InvalidInput{
        fmt::format(R"("step" is {}, but can only be from {} to {})", reported, step, limit)};
  }
  step = reported;
}

void Link::write(std::string_view message) {
  const std::scoped_lock lock{writing_};
  if (!write_(message)) lose();
}

void Link::announce_stop() {
  std::call_once(stop_announced_, [this] { write("{\"type\":\"stopping\"}\n"); });
}

void Link::lose() {
  const std::scoped_lock lock{mutex_};
  is_lost_ = true;
  opened_.notify_all();
  for (auto& [id, run] : runs_) run.arrived.notify_one();
}

void Link::serve(std::function<void()> wake) {
  const std::scoped_lock lock{mutex_};
  wake_ = std::move(wake);
  opened_.notify_all();
}

void Link::nudge() const {
  std::unique_lock lock{mutex_};
  const std::function<void()> wake = wake_;
  lock.unlock();
  if (wake) wake();
}

RunId Link::open_run(const detail::Order& order, Kind kind) {
  std::unique_lock lock{mutex_};
  opened_.wait(lock, [this] { return wake_ || is_lost_; });
  const RunId id{++runs_sent_};
  OpenRun& run = runs_[id];
  run.steps = order.steps.size();
  run.events_per_step = order.steps.front().deliveries.size();
  run.may_commit = kind == Kind::calls;
  return id;
}

detail::reports::Report Link::next_report(RunId id) {
  std::unique_lock lock{mutex_};
  OpenRun& run = runs_.at(id);
  run.arrived.wait(lock, [&] { return !run.reports.empty() || is_lost_; });
  if (run.reports.empty()) return detail::reports::Lost{};
  detail::reports::Report report = std::move(run.reports.front());
  run.reports.pop_front();
  return report;
}

void Link::close_run(RunId id) {
  const std::scoped_lock lock{mutex_};
  runs_.erase(id);
}

}  // namespace onceward::attach
