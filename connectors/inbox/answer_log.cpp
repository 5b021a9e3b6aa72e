#include "connectors/inbox/answer_log.hpp"

#include <onceward/redact.hpp>

#include "connectors/inbox/reading.hpp"

namespace onceward::inbox {
namespace {

constexpr const char* refusal_message = "the inbox refuses requests";

// A problem's detail is for the sender, and so may quote what was sent.
std::string cause_of(const http::Response& problem) {
  return redacted(
      text_of(value_of(members_named(problem.body, {"detail"}), "detail").value_or("")));
}

std::string cure_for(int status) {
  switch (status) {
    case 401:
      return "give the inbox the secret that the sender uses now, and have the sender send again";
    case 408:
      return "check the network and any proxy, or raise client_timeout";
    case 413:
      return "have the sender send less at once, or raise the limit if you have lowered it";
    case 422:
      return "have the sender give each event an id or a key of its own";
    default:
      return "correct what the sender sends, and check the source's type";
  }
}

}  // namespace

void AnswerLog::note(std::string_view source, const http::Response& answer, Clock::time_point now) {
  try {
    if (observer_) observer_(source, answer.status);
  } catch (const std::exception&) {
    // Ignored: the sender is owed its answer all the same.
  }
  if (!http::is_refusal(answer.status)) return;
  const std::int64_t requests = count(source, answer.status, now);
  if (requests == 0) return;
  log_.warning(refusal_message, {source.empty() ? LogField{"route", std::string{"/events"}}
                                                : LogField{"source", std::string{source}},
                                 {"status", answer.status},
                                 {"requests", requests},
                                 {"cause", cause_of(answer)},
                                 {"cure", cure_for(answer.status)}});
}

void AnswerLog::note_unknown(std::string_view name, Clock::time_point now) {
  constexpr int status = 404;
  const std::int64_t requests = count("", status, now);
  if (requests == 0) return;
  log_.warning(refusal_message,
               {{"source", std::string{name}},
                {"status", status},
                {"requests", requests},
                {"cause", std::string{"the path is not that of a source"}},
                {"cure", std::string{"correct the sender's URL, or add the source"}}});
}

std::int64_t AnswerLog::count(std::string_view source, int status, Clock::time_point now) {
  const std::scoped_lock lock{mutex_};
  Refusals& refusals = refusals_[{std::string{source}, status}];
  ++refusals.unreported;
  if (now < refusals.next_warning_at) return 0;
  refusals.next_warning_at = now + pace;
  return std::exchange(refusals.unreported, 0);
}

}  // namespace onceward::inbox
