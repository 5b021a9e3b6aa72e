#include "connectors/inbox/hooks/body_hash.hpp"

#include <algorithm>
#include <limits>
#include <onceward/idempotency.hpp>
#include <onceward/json.hpp>

#include "runtime/base/bytes.hpp"

namespace onceward::inbox {
namespace {

constexpr auto npos = std::string_view::npos;

std::ptrdiff_t digits_in(std::string_view text) {
  return std::ranges::count_if(text, [](char c) { return c >= '0' && c <= '9'; });
}

// Near the end of its range, which takes an exponent of three digits, a double keeps fewer digits.
bool may_be_rounded(std::string_view number) {
  if (number.find_first_of(".eE") == npos) return false;
  const std::string_view mantissa = number.substr(0, number.find_first_of("eE"));
  return digits_in(mantissa) > std::numeric_limits<double>::digits10 ||
         digits_in(number.substr(mantissa.size())) > 2;
}

bool may_lose_digits(std::string_view json) {
  bool in_string = false;
  for (std::size_t at = 0; at < json.size(); ++at) {
    const char c = json[at];
    if (c == '\\') {
      ++at;
    } else if (c == '"') {
      in_string = !in_string;
    } else if (!in_string && c >= '0' && c <= '9') {
      const std::string_view rest = json.substr(at);
      const std::string_view number = rest.substr(0, rest.find_first_not_of("0123456789.eE+-"));
      if (may_be_rounded(number)) return true;
      at += number.size() - 1;
    }
  }
  return false;
}

std::string hash_of_bytes(std::string_view json) { return detail::to_hex(detail::sha256(json)); }

std::string rounded_hash(std::string_view source, std::string_view json) {
  try {
    return content_hash(source, json, "");
  } catch (const json::Malformed&) {
    // Valid JSON with a repeated name, or a huge number, has no canonical form.
    return hash_of_bytes(json);
  }
}

}  // namespace

std::string body_hash(std::string_view source, std::string_view json) {
  return may_lose_digits(json) ? hash_of_bytes(json) : rounded_hash(source, json);
}

BodyHashes body_hashes(std::string_view source, std::string_view json) {
  const std::string rounded = rounded_hash(source, json);
  return {may_lose_digits(json) ? hash_of_bytes(json) : rounded, rounded};
}

}  // namespace onceward::inbox
