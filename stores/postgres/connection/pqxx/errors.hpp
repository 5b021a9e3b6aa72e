#pragma once

#include <cstdint>
#include <exception>
#include <onceward/error.hpp>
#include <string>
#include <string_view>

namespace onceward::postgres {

/// The server is up, but refused the user, the password or the database's name.
class LoginRefused : public Unavailable {
 public:
  using Unavailable::Unavailable;
};

/// The statement that settles a handler's row found that another claim has taken the row over.
class StaleFence : public StoreError {
 public:
  using StoreError::StoreError;
};

// SQL has no statement that raises an error. So a check that fails asks for one of these settings,
// which do not exist, and `translate` finds the name in the error.
inline constexpr std::string_view taken_over = "onceward.taken_over";
inline constexpr std::string_view ended_early = "onceward.ended_early";

// SQLSTATEs after which a connection is of no more use.
inline constexpr std::string_view read_only_state = "25006";
inline constexpr std::string_view deallocated_state = "26000";

/// Whose statement failed. Some errors are the database's fault only if the statement is ours.
enum class Author : std::uint8_t { onceward, user };

/// Inside a catch block: throws the current exception as one of Onceward's errors, or as it is.
/// `connected` says whether the connection has survived it. `hidden` is libpq's message, where the
/// exception lacks that.
[[noreturn]] void translate(Author author, bool connected, std::string_view hidden = {});

[[noreturn]] void refuse_unknown_commit(const std::exception& error, std::string_view hidden);

/// Throws what it means that a connection could not be made: `InvalidInput` for a bad setting,
/// `LoginRefused`, or else `Unavailable`.
[[noreturn]] void refuse_connection(const std::exception& error);

/// libpq's messages run over several lines, and the first says it all.
std::string first_line(const std::exception& error);

}  // namespace onceward::postgres
