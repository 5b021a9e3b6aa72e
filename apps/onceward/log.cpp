#include "log.hpp"

#include <spdlog/sinks/base_sink.h>

#include <array>
#include <cstdio>
#include <mutex>
#include <onceward/detail/json.hpp>
#include <onceward/detail/words.hpp>
#include <onceward/operations.hpp>

#include "message.hpp"
#include "output.hpp"

namespace onceward::cli {
namespace {

constexpr auto npos = std::string_view::npos;

std::string as_json(std::string_view text) { return json::quote(printable(text)); }

/// Takes a value off the start of `text`, and gives it as JSON. Throws `json::Malformed`.
std::string take_value(std::string_view name, std::string_view& text) {
  const bool quoted = text.starts_with('"');
  std::size_t end = quoted ? 1 : text.find(' ');
  while (quoted && end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
  const std::string_view value = text.substr(0, quoted ? end + 1 : end);
  text.remove_prefix(value.size());
  if (!quoted) {
    // A trace id may happen to be all digits.
    const bool number = !value.empty() && value.find_first_not_of("0123456789") == npos;
    return number && name != "trace_id" ? std::string{value} : as_json(value);
  }
  const std::string_view cut = text.starts_with("...") ? "..." : "";
  text.remove_prefix(cut.size());
  return as_json(json::unquote(value).append(cut));
}

/// `,"name":value` for each field, unless `text` is anything but fields.
std::optional<std::string> members_of(std::string_view text) {
  std::string members;
  try {
    while (text.starts_with(' ')) {
      const std::size_t equals = text.find_first_not_of("abcdefghijklmnopqrstuvwxyz_", 1);
      if (equals == npos || text[equals] != '=') return std::nullopt;
      const std::string_view name = text.substr(1, equals - 1);
      text.remove_prefix(equals + 1);
      members += ',' + json::quote(name) + ':' + take_value(name, text);
    }
  } catch (const json::Malformed&) {
    return std::nullopt;
  }
  return text.empty() ? std::optional{members} : std::nullopt;
}

std::string json_line(std::string_view time, std::string_view level, std::string_view message) {
  const std::size_t colon = message.find(": ");
  const auto members = colon == npos ? std::nullopt : members_of(message.substr(colon + 1));
  return fmt::format(R"({{"time":"{}","level":"{}","message":{}{}}})", time, level,
                     as_json(members ? message.substr(0, colon) : message), members.value_or(""));
}

// Messages quote tags and the text of errors, which anyone who can append may choose.
class PrintableSink final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  explicit PrintableSink(LogConfig::Format format) : format_{format} {}

 protected:
  void sink_it_(const spdlog::details::log_msg& entry) override {
    const std::string time = format_time(std::chrono::floor<Duration>(entry.time));
    const auto name = spdlog::level::to_string_view(entry.level);
    const std::string_view level{name.data(), name.size()};
    const std::string_view message{entry.payload.data(), entry.payload.size()};
    if (format_ == LogConfig::Format::json) {
      std::fputs((json_line(time, level, message) + '\n').c_str(), stderr);
    } else {
      report(fmt::format("{} {}: {}", time, level, message));
    }
  }

  void flush_() override {}

 private:
  LogConfig::Format format_;
};

}  // namespace

std::shared_ptr<spdlog::logger> make_logger(const LogConfig& config) {
  auto logger =
      std::make_shared<spdlog::logger>("onceward", std::make_shared<PrintableSink>(config.format));
  constexpr std::array levels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                              spdlog::level::err};
  logger->set_level(levels.at(static_cast<std::size_t>(config.level)));
  return logger;
}

}  // namespace onceward::cli
