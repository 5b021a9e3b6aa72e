#pragma once

#include <atomic>
#include <memory>
#include <onceward/nats.hpp>
#include <string>
#include <vector>

namespace onceward::nats {

/// The two secrets of a `.creds` file.
struct Credentials {
  std::string jwt;
  std::string seed;
};

/// All that a connection needs, read from the options and checked.
class Server {
 public:
  /// Throws `InvalidInput`, which quotes no secret.
  Server(std::string_view urls, Security security);

  [[nodiscard]] const std::vector<std::string>& urls() const { return urls_; }
  [[nodiscard]] const Security& security() const { return security_; }
  [[nodiscard]] const std::optional<Credentials>& credentials() const { return credentials_; }
  [[nodiscard]] bool requires_tls() const { return requires_tls_; }
  /// The hosts and ports, for messages.
  [[nodiscard]] const std::string& address() const { return address_; }
  [[nodiscard]] const std::vector<std::string>& secrets() const { return secrets_; }

  /// What a thread holds while it connects. Null while too many are stuck in that.
  [[nodiscard]] std::shared_ptr<const void> turn_to_connect() const;

 private:
  void add_url(std::string_view url);
  void check_security() const;

  std::vector<std::string> urls_;
  Security security_;
  std::optional<Credentials> credentials_;
  bool requires_tls_;
  std::string address_;
  std::vector<std::string> secrets_;
  std::shared_ptr<std::atomic<int>> connecting_ = std::make_shared<std::atomic<int>>();
};

}  // namespace onceward::nats
