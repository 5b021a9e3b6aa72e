#pragma once

#include <string>
#include <string_view>

/// Hashes, in hex, of a source's JSON body, which must be valid.
namespace onceward::inbox {

/// Differs for bodies that differ in any value. Whitespace and the order of members do not count,
/// unless the body has no canonical form that keeps all of its values.
std::string body_hash(std::string_view source, std::string_view json);

struct BodyHashes {
  std::string exact;  ///< The `body_hash`.
  /// The hash of release 0.1, which first rounds each number with a fraction or an exponent to a
  /// double. It equals the other wherever that changes no number.
  std::string rounded;
};

/// Both, for the work of one.
BodyHashes body_hashes(std::string_view source, std::string_view json);

}  // namespace onceward::inbox
