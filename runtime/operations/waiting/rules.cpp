#include "runtime/operations/waiting/rules.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <onceward/wording.hpp>
#include <onceward/words.hpp>
#include <set>

#include "runtime/base/text/text.hpp"
#include "runtime/event/names.hpp"

namespace onceward::detail {

std::vector<std::string> Staffing::targets(std::string_view tag) const {
  std::set<std::string> names;
  for (const Census::Subscription& each : subscriptions) {
    if (matches(each.tag, tag)) names.insert(each.subscriber);
  }
  return {names.begin(), names.end()};
}

Cover Staffing::cover(std::string_view subscriber, std::string_view tag) const {
  bool is_dropped = false;
  bool is_wanted = false;
  for (const Census::Subscription& each : subscriptions) {
    if (each.subscriber != subscriber) continue;
    if (each.paused || each.rebuilding) return Cover::paused;
    if (matches(each.tag, tag)) (each.dropped ? is_dropped : is_wanted) = true;
  }
  bool has_worker = false;
  for (const WorkerRecord& worker : workers) {
    const WorkerRecord::Duty* const duty = worker.duty_to(subscriber);
    if (duty != nullptr && duty->handles(tag)) return Cover::taken;
    has_worker = has_worker || duty != nullptr;
  }
  return has_worker || (is_dropped && !is_wanted) ? Cover::no_handler : Cover::no_worker;
}

std::optional<std::string> Staffing::pause_reason(std::string_view subscriber) const {
  const auto own = std::ranges::find(subscriptions, subscriber, &Census::Subscription::subscriber);
  return own != subscriptions.end() && own->paused ? own->pause_reason : std::nullopt;
}

bool Staffing::is_rebuilding(std::string_view subscriber) const {
  const auto own = std::ranges::find(subscriptions, subscriber, &Census::Subscription::subscriber);
  return own != subscriptions.end() && own->rebuilding;
}

std::vector<std::string> Staffing::patterns(std::string_view subscriber,
                                            const std::vector<std::string>& tags) const {
  std::vector<std::string> found;
  for (const Census::Subscription& each : subscriptions) {
    const auto matches_it = [&](const std::string& tag) { return matches(each.tag, tag); };
    if (each.subscriber == subscriber && std::ranges::any_of(tags, matches_it)) {
      found.push_back(each.tag);
    }
  }
  return found;
}

std::optional<Advice> Staffing::stall_of(std::string_view subscriber, std::string_view tag,
                                         Timestamp now) const {
  std::optional<Advice> found;
  bool one_is_well = false;
  for (const WorkerRecord& worker : workers) {
    const WorkerRecord::Duty* const duty = worker.duty_to(subscriber);
    if (duty == nullptr || !duty->handles(tag)) continue;
    const std::vector<Advice> stalls = stalls_of(worker, *duty, now, tag);
    // A worker that is busy, or has just started, does not see a stall that another one sees.
    if (!stalls.empty() && !duty->stuck) return stalls.front();
    found = stalls.empty() ? trouble_of(worker) : stalls.front();
    one_is_well = one_is_well || !found;
  }
  return one_is_well ? std::nullopt : found;
}

std::optional<Advice> trouble_of(const WorkerRecord& worker) {
  if (worker.trouble.empty()) return std::nullopt;
  constexpr std::size_t most_bytes = 500;
  return Advice{fmt::format("The worker {} is in trouble: {}", worker.title(),
                            excerpt(worker.trouble, most_bytes)),
                "Mend that cause, of which its log has more. The worker then recovers by itself."};
}

std::vector<Advice> stalls_of(const WorkerRecord& worker, const WorkerRecord::Duty& duty,
                              Timestamp now, std::optional<std::string_view> tag) {
  std::vector<Advice> all;
  if (duty.stuck) {
    all.push_back({fmt::format("The worker {} claims nothing for {}, as too many of its handlers "
                               "have ignored their deadline.",
                               worker.title(), excerpt(duty.subscriber)),
                   "Find what they wait for. Restart the worker to free their threads."});
  }
  for (const Stall& stall : duty.stalls) {
    if (tag && stall.tag != *tag) continue;
    all.push_back(
        {fmt::format("The worker {} has room for {}, but does not get {} with the tag {}. The "
                     "first, {}, has been due for {}.",
                     worker.title(), excerpt(duty.subscriber), counted(stall.events, "event"),
                     excerpt(stall.tag), stall.event.str(), format_age(age(stall.due_at, now))),
         "End any open transaction that has locked those rows, and look for a trigger or a rule "
         "on outbox_events that skips updates. The worker's log may say more."});
  }
  return all;
}

std::string tags_named(const std::vector<std::string>& tags) {
  constexpr std::size_t most_tags_named = 10;
  std::string text = tags.size() == 1 ? "the tag " : "the tags ";
  for (std::size_t at = 0; at < std::min(tags.size(), most_tags_named); ++at) {
    text += (at == 0 ? "" : ", ") + excerpt(tags[at]);
  }
  if (tags.size() > most_tags_named)
    text += fmt::format(" and {} more", tags.size() - most_tags_named);
  return text;
}

std::string quoted_reason(std::string_view error) {
  return error.empty() ? "(no longer stored)" : excerpt(error, cause_characters);
}

std::string argument(std::string_view text, std::string_view placeholder) {
  const auto is_plain = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
           std::string_view{"._-:/*"}.find(c) != std::string_view::npos;
  };
  const bool plain = !text.empty() && text[0] != '-' && std::ranges::all_of(text, is_plain);
  if (!plain) return std::string{placeholder};
  return text.find('*') == std::string_view::npos ? std::string{text} : fmt::format("'{}'", text);
}

std::string command_for(std::string_view verb, const EventId& event,
                        const std::optional<std::string>& subscriber) {
  return fmt::format("onceward {} {}{}", verb, event.str(),
                     subscriber ? " --subscriber " + argument(*subscriber, "NAME") : "");
}

std::string resume_command(std::string_view subscriber) {
  return "onceward resume " + argument(subscriber, "NAME");
}

std::string subscribe_command(std::string_view tag) {
  return "onceward subscribe NAME " + argument(tag, "TAG");
}

std::string unsubscribe_command(std::string_view subscriber,
                                const std::vector<std::string>& patterns) {
  std::string command = "onceward unsubscribe " + argument(subscriber, "NAME");
  for (const std::string& pattern : patterns) command += ' ' + argument(pattern, "TAG");
  return command + " --discard";
}

}  // namespace onceward::detail
