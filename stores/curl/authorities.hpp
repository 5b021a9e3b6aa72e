#pragma once

#include <optional>
#include <string>

namespace onceward::curl {

/// Where the certificates of the authorities to trust are.
struct Authorities {
  std::optional<std::string> file{};       ///< In PEM.
  std::optional<std::string> directory{};  ///< As `openssl rehash` leaves it.

  [[nodiscard]] bool empty() const { return !file && !directory; }
};

/// Those that `SSL_CERT_FILE` and `SSL_CERT_DIR` name, if either is set, and else this machine's
/// trust store. Empty if it has none.
Authorities system_authorities();

}  // namespace onceward::curl
