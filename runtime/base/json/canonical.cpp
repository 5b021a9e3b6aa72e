// The canonical form of RFC 8785.

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <onceward/json.hpp>
#include <span>
#include <utility>

#include "runtime/base/json/quoting.hpp"
#include "runtime/base/json/scanner.hpp"
#include "runtime/base/text/text.hpp"

namespace onceward::json {
namespace {

using detail::JsonScanner;

// UTF-8 sorts as UTF-16 does, except that U+E000 to U+FFFF come after the surrogate pairs.
std::string sort_key_of(std::string name) {
  std::ranges::replace(name, '\xEE', '\xFE');
  std::ranges::replace(name, '\xEF', '\xFF');
  return name;
}

// As ECMAScript prints a number, which is what RFC 8785 asks for.
std::string canonical_double(double value) {
  if (value == 0) return "0";
  if (value < 0) return "-" + canonical_double(-value);
  std::array<char, 32> buffer{};
  char* const end =
      std::to_chars(buffer.begin(), buffer.end(), value, std::chars_format::scientific).ptr;
  char* const e = std::find(buffer.begin(), end, 'e');
  const int exponent = std::stoi(std::string{e + 1, end});
  std::string digits{buffer.begin(), e};
  if (exponent < -6 || exponent > 20) return fmt::format("{}e{:+}", digits, exponent);
  std::erase(digits, '.');
  if (exponent < 0) return "0." + std::string(-exponent - 1, '0') + digits;
  const std::size_t whole = exponent + 1;
  if (digits.size() <= whole) return digits.append(whole - digits.size(), '0');
  return digits.insert(whole, ".");
}

void append_number(std::string& out, std::string_view number, const JsonScanner& scanner) {
  if (number.find_first_of(".eE") == std::string_view::npos) {
    out += number == "-0" ? "0" : number;
    return;
  }
  double value = 0;
  if (std::from_chars(number.data(), number.data() + number.size(), value).ec != std::errc{}) {
    scanner.fail("a number is beyond the range of a double");
  }
  out += canonical_double(value);
}

/// Works in two passes. The first writes a draft, which is canonical but for the order of members,
/// and the second copies its pieces in order. To put each object in order as it ends would copy a
/// value again for every object around it.
class Canonicalizer {
 public:
  explicit Canonicalizer(std::string_view text) : text_{text}, scanner_{text} {}

  std::string run() && {
    draft_.reserve(text_.size());
    draft_value(0);
    scanner_.end();
    if (unsorted_.empty()) return std::move(draft_);
    std::ranges::sort(unsorted_, {}, &Unsorted::begin);
    std::string out;
    out.reserve(draft_.size());
    copy_in_order(out, {0, draft_.size()});
    return out;
  }

 private:
  /// A part of the draft.
  struct Piece {
    std::size_t begin = 0;
    std::size_t end = 0;
  };

  struct DraftMember {
    std::string sort_key;
    std::size_t offset_bytes = 0;  ///< In the given text.
    Piece piece;
  };

  /// An object whose members the draft has out of order.
  struct Unsorted {
    std::size_t begin = 0;  ///< Of what is between its braces.
    std::size_t first_member = 0;
    std::size_t members = 0;
  };

  void draft_value(std::size_t depth) {
    const char first = scanner_.peek();
    if (first == '{') {
      draft_object(depth);
    } else if (first == '[') {
      std::string_view separator;
      draft_ += '[';
      scanner_.array(depth, [&] {
        draft_ += std::exchange(separator, ",");
        draft_value(depth + 1);
      });
      draft_ += ']';
    } else if (first == '"') {
      detail::append_quoted(draft_, scanner_.text(), detail::Escape::required);
    } else if (first == 't' || first == 'f' || first == 'n') {
      draft_ += scanner_.value();
    } else {
      append_number(draft_, scanner_.value(), scanner_);
    }
  }

  void draft_object(std::size_t depth) {
    draft_ += '{';
    const std::size_t begin = draft_.size();
    std::vector<DraftMember> members;
    scanner_.object(depth, [&](std::string_view written) {
      if (!members.empty()) draft_ += ',';
      const std::size_t start = draft_.size();
      const std::size_t offset_bytes = text_.size() - scanner_.rest().size();
      std::string name = unquote(written);
      detail::append_quoted(draft_, name, detail::Escape::required);
      draft_ += ':';
      draft_value(depth + 1);
      members.push_back({sort_key_of(std::move(name)), offset_bytes, {start, draft_.size()}});
    });
    draft_ += '}';
    if (!std::ranges::is_sorted(members, {}, &DraftMember::sort_key)) {
      std::ranges::sort(members, {}, &DraftMember::sort_key);
      unsorted_.push_back({begin, sorted_members_.size(), members.size()});
      for (const DraftMember& member : members) sorted_members_.push_back(member.piece);
    }
    refuse_repeated(members);
  }

  void refuse_repeated(std::span<const DraftMember> sorted) const {
    const auto first = std::ranges::adjacent_find(sorted, {}, &DraftMember::sort_key);
    if (first == sorted.end()) return;
    const std::string name =
        JsonScanner{std::string_view{draft_}.substr(first->piece.begin)}.text();
    throw Malformed{"the name " + detail::excerpt(name) + " is repeated",
                    std::max(first->offset_bytes, std::next(first)->offset_bytes)};
  }

  void copy_in_order(std::string& out, Piece piece) const {
    for (;;) {
      // A member begins where its own object does, if it is the first in the draft.
      const auto object = std::ranges::upper_bound(unsorted_, piece.begin, {}, &Unsorted::begin);
      if (object == unsorted_.end() || object->begin >= piece.end) break;
      out.append(draft_, piece.begin, object->begin - piece.begin);
      std::string_view separator;
      for (const Piece& member :
           std::span{sorted_members_}.subspan(object->first_member, object->members)) {
        copy_in_order(out += std::exchange(separator, ","), member);
        piece.begin = std::max(piece.begin, member.end);
      }
    }
    out.append(draft_, piece.begin, piece.end - piece.begin);
  }

  std::string_view text_;
  JsonScanner scanner_;
  std::string draft_;
  std::vector<Unsorted> unsorted_;
  std::vector<Piece> sorted_members_;  ///< Of each of those in turn.
};

}  // namespace

std::string canonical(std::string_view text) { return Canonicalizer{text}.run(); }

}  // namespace onceward::json
