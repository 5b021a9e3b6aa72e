#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "connectors/webhook/transport/line.hpp"

namespace onceward::webhook {

/// One sender's endpoint. Once it is made, only the loop's thread uses it.
class Destination {
 public:
  /// With a `ca_file`, only the authorities in that file are trusted.
  Destination(const std::string& url, std::optional<std::string> ca_file);

  [[nodiscard]] const curl::Target& target() const { return target_; }
  /// The host and the port, which an error may name.
  [[nodiscard]] const std::string& origin() const { return origin_; }
  /// Whether the host is an IP address, which needs no name server.
  [[nodiscard]] bool is_numeric() const { return is_numeric_; }

  /// Gives a line that it has kept, or a new one.
  std::unique_ptr<Line> take_line(Sockets& sockets);
  void keep(std::unique_ptr<Line> line) { lines_.push_back(std::move(line)); }

 private:
  curl::Target target_;
  std::optional<std::string> ca_file_;
  std::string origin_;
  bool is_numeric_ = false;
  std::vector<std::unique_ptr<Line>> lines_;
};

}  // namespace onceward::webhook
