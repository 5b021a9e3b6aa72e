#pragma once

#include <cstdint>
#include <onceward/attach.hpp>
#include <variant>

#include "runtime/delivery/delegation/delegate.hpp"

/// The client's messages.
namespace onceward::attach {

enum class RunId : std::int64_t {};

enum class Request : std::uint8_t { stop, nudge };

struct OfRun {
  RunId id{};
  detail::reports::Report report;
};

using Message = std::variant<Hello, Request, OfRun>;

/// Throws `InvalidInput`. It refuses a member that it does not know, as a misspelt `failure` would
/// otherwise read as a success.
Message read_message(std::string_view line);

/// Cuts the input into lines, and passes over blank ones.
class Lines {
 public:
  explicit Lines(std::function<std::string_view()> read) : read_{std::move(read)} {}

  /// Valid until the next call. A last line with no end is dropped, as a client that was killed may
  /// have written half of it. Throws `InvalidInput` as soon as a line is too long.
  std::optional<std::string_view> next();

  /// Of the line that `next` is at, from 1.
  [[nodiscard]] std::size_t number() const { return number_; }

 private:
  std::function<std::string_view()> read_;
  std::string_view unread_;
  std::string line_;
  std::size_t number_ = 0;
};

}  // namespace onceward::attach
