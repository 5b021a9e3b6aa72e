#include "connectors/attach/reading.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <onceward/json.hpp>
#include <onceward/wording.hpp>

#include "runtime/base/text/text.hpp"

namespace onceward::attach {
namespace {

namespace reports = detail::reports;
using detail::Outcome;
using Names = std::vector<std::string_view>;

/// A JSON object. A member that is null counts as absent.
class Object {
 public:
  Object(std::string_view text, std::string_view title) : title_{title} {
    if (!text.starts_with('{')) throw InvalidInput{fmt::format("{} must be a JSON object", title)};
    members_ = json::members(text);
  }

  void allow(const Names& known) const {
    for (const json::Member& member : members_) {
      if (std::ranges::count(known, member.name) == 0) {
        throw InvalidInput{fmt::format("{} has the unknown member {}; {}", title_,
                                       detail::excerpt(member.name),
                                       suggestion(member.name, known))};
      }
      if (std::ranges::count(members_, member.name, &json::Member::name) > 1) {
        throw InvalidInput{fmt::format(R"({} has "{}" twice)", title_, member.name)};
      }
    }
  }

  [[nodiscard]] std::optional<std::string_view> find(std::string_view name) const {
    const auto found = std::ranges::find(members_, name, &json::Member::name);
    if (found == members_.end() || found->value == "null") return std::nullopt;
    return found->value;
  }

  /// The member as written, which must start with `first`.
  [[nodiscard]] std::string_view raw(std::string_view name, char first,
                                     std::string_view expected) const {
    const std::string_view value = find(name).value_or("");
    if (!value.starts_with(first)) expect(name, expected);
    return value;
  }

  [[nodiscard]] std::string text(std::string_view name) const {
    return json::unquote(raw(name, '"', "a string"));
  }

  [[nodiscard]] std::string object(std::string_view name) const {
    return std::string{find(name) ? raw(name, '{', "an object") : "{}"};
  }

  [[nodiscard]] bool flag(std::string_view name) const {
    const std::string_view value = find(name).value_or("false");
    if (value != "true" && value != "false") expect(name, "true or false");
    return value == "true";
  }

  [[nodiscard]] std::int64_t number(std::string_view name) const {
    const std::string_view value = find(name).value_or("");
    std::int64_t number = 0;
    const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), number);
    if (error != std::errc{} || end != value.data() + value.size() || number < 0) {
      expect(name, "a whole number from 0");
    }
    return number;
  }

  [[nodiscard]] std::size_t index(std::string_view name) const { return number(name); }

  [[nodiscard]] Duration duration(std::string_view name) const {
    return std::min(Duration{number(name)}, limits::duration);
  }

  /// `names` are in the enum's order.
  template <class Choice>
  [[nodiscard]] Choice choice(std::string_view name, const Names& names) const {
    const std::string given = text(name);
    const auto found = std::ranges::find(names, given);
    if (found != names.end()) return static_cast<Choice>(found - names.begin());
    throw InvalidInput{fmt::format("{} has the unknown {} {}; {}", title_, name,
                                   detail::excerpt(given), suggestion(given, names))};
  }

 private:
  [[noreturn]] void expect(std::string_view name, std::string_view expected) const {
    throw InvalidInput{fmt::format(R"("{}" in {} must be {})", name, title_, expected)};
  }

  std::string_view title_;
  std::vector<json::Member> members_;
};

Handler read_handler(const Object& given, const std::vector<Handler>& earlier) {
  given.allow({"subscriber", "tags", "kind", "batch", "on_dead", "options"});
  Handler handler{.subscriber = given.text("subscriber"),
                  .kind = given.choice<Kind>("kind", {"sets", "adds", "calls"}),
                  .batch = given.flag("batch"),
                  .on_dead = given.flag("on_dead"),
                  .options = given.object("options")};
  json::each_element(given.raw("tags", '[', "an array of strings"), [&](std::string_view tag) {
    if (!tag.starts_with('"')) throw InvalidInput{R"(each of a handler's "tags" must be a string)"};
    handler.tags.push_back(json::unquote(tag));
  });
  const auto is_mourned = [&](const Handler& other) {
    return !other.on_dead && other.subscriber == handler.subscriber && other.tags == handler.tags;
  };
  if (handler.on_dead &&
      (handler.kind != Kind::adds || handler.batch || std::ranges::none_of(earlier, is_mourned))) {
    throw InvalidInput{
        R"(a handler with "on_dead" must have the kind "adds" and no "batch", and must follow one )"
        "with the same subscriber and tags"};
  }
  return handler;
}

Hello read_hello(const Object& given) {
  if (given.number("version") != protocol_version) {
    throw InvalidInput{fmt::format(
        "the client speaks version {} of the protocol, and this engine version {}; use the engine "
        "that came with the client",
        given.number("version"), protocol_version)};
  }
  given.allow({"type", "version", "drain", "prepares", "most_steps", "options", "handlers"});
  Hello hello{.drain = given.flag("drain"),
              .prepares = given.flag("prepares"),
              .options = given.object("options")};
  if (given.find("most_steps")) hello.most_steps = given.index("most_steps");
  if (hello.most_steps == 0) throw InvalidInput{R"("most_steps" must be at least 1)"};
  json::each_element(given.raw("handlers", '[', "an array"), [&](std::string_view handler) {
    hello.handlers.push_back(read_handler({handler, "a handler"}, hello.handlers));
  });
  return hello;
}

// Some languages' errors hold half of a surrogate pair. That is no reason to end the engine.
std::string error_in(const Object& given) {
  std::string quoted{given.raw("error", '"', "a string")};
  const auto is_surrogate = [&](std::size_t at, std::string_view seconds) {
    return quoted.compare(at, 2, "\\u") == 0 && (quoted[at + 2] == 'd' || quoted[at + 2] == 'D') &&
           seconds.find(quoted[at + 3]) != std::string_view::npos;
  };
  for (std::size_t at = 0; (at = quoted.find('\\', at)) != std::string::npos; at += 2) {
    if (is_surrogate(at, "89abAB") && is_surrogate(at + 6, "cdefCDEF")) {
      at += 6;
    } else if (is_surrogate(at, "89abcdefABCDEF")) {
      quoted.replace(at + 2, 4, "fffd");
    }
  }
  return json::unquote(quoted);
}

detail::ForeignError foreign_error_in(const Object& given) {
  return {error_in(given), given.find("code") ? given.text("code") : ""};
}

reports::Failure read_failure(const Object& given) {
  using enum Outcome::Kind;
  given.allow({"kind", "error", "code", "at_commit", "undo", "delay_ms", "hold", "hold_ms"});
  const auto kind = given.choice<std::size_t>(
      "kind", {"timeout", "error", "permanent", "retry_after", "snooze", "pause", "unavailable"});
  constexpr std::array outcomes{failed, failed, permanent, retry_after, snoozed, pauses, put_off};
  auto [error, code] = foreign_error_in(given);
  reports::Failure failure{.outcome = {outcomes.at(kind), std::move(error)},
                           .is_timeout = kind == 0,
                           .code = std::move(code),
                           .at_commit = given.flag("at_commit")};
  Outcome& outcome = failure.outcome;
  if (outcome.kind == retry_after || outcome.kind == snoozed) {
    outcome.delay = given.duration("delay_ms");
  }
  if (outcome.kind == snoozed) outcome.error.clear();
  if (outcome.kind == retry_after && given.find("hold")) {
    outcome.hold = given.choice<Hold>("hold", {"event", "group", "subscriber"});
    outcome.hold_for = given.find("hold_ms") ? given.duration("hold_ms") : outcome.delay;
  }
  if (const auto text = given.find("undo")) {
    const Object undo{*text, R"("undo")"};
    undo.allow({"error", "code"});
    failure.of_undo = foreign_error_in(undo);
  }
  return failure;
}

reports::Ended read_ended(const Object& given) {
  given.allow({"type", "id", "step", "failure", "commit_ms"});
  reports::Ended ended{given.index("step")};
  if (const auto text = given.find("failure")) ended.failure = read_failure({*text, "the failure"});
  if (given.find("commit_ms")) ended.commit_time = given.duration("commit_ms");
  return ended;
}

Message read_object(const Object& given) {
  enum class Type : std::uint8_t { stop, nudge, hello, started, prepare, ended };
  const auto type =
      given.choice<Type>("type", {"stop", "nudge", "hello", "started", "prepare", "ended"});
  if (type == Type::hello) return read_hello(given);
  if (type < Type::hello) {
    given.allow({"type"});
    return static_cast<Request>(type);
  }
  const RunId id{given.number("id")};
  if (type == Type::ended) return OfRun{id, read_ended(given)};
  if (type == Type::started) {
    given.allow({"type", "id", "step", "last"});
    return OfRun{id, reports::Started{given.index("step"), given.flag("last")}};
  }
  given.allow({"type", "id", "step", "event"});
  return OfRun{id, reports::WantsScript{given.index("step"), given.index("event")}};
}

constexpr std::string_view blanks = " \t\r";

}  // namespace

Message read_message(std::string_view line) {
  try {
    json::check(line);
  } catch (const json::Malformed& error) {
    throw InvalidInput{
        fmt::format("it is not JSON: {} (at byte {})", error.what(), error.offset_bytes() + 1)};
  }
  return read_object({line.substr(line.find_first_not_of(blanks)), "the message"});
}

std::optional<std::string_view> Lines::next() {
  line_.clear();
  for (++number_;;) {
    if (unread_.empty()) unread_ = read_();
    if (unread_.empty()) return std::nullopt;
    const std::size_t end = unread_.find('\n');
    line_ += unread_.substr(0, end);
    unread_.remove_prefix(end == std::string_view::npos ? unread_.size() : end + 1);
    if (line_.size() > most_message_bytes) {
      throw InvalidInput{fmt::format("it is longer than {} MiB; cut the text of an error short",
                                     most_message_bytes >> 20U)};
    }
    if (end == std::string_view::npos) continue;
    if (line_.find_first_not_of(blanks) != std::string::npos) return line_;
    line_.clear();
    ++number_;
  }
}

}  // namespace onceward::attach
