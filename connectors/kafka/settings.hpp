#pragma once

#include <librdkafka/rdkafka.h>

#include <memory>
#include <onceward/kafka.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace onceward::kafka {

using Conf = std::unique_ptr<rd_kafka_conf_t, decltype(&rd_kafka_conf_destroy)>;

/// What a client is made from: Onceward's properties, and the user's over them.
class Settings {
 public:
  /// Throws `InvalidInput`, which quotes no secret.
  Settings(std::string brokers, const Properties& defaults, const Properties& given,
           const Properties& secret);

  /// A copy with one more property, which is Onceward's.
  [[nodiscard]] Settings with(std::string name, std::string value) const;

  /// Throws `InvalidInput` too.
  [[nodiscard]] Conf conf() const;
  /// Whether the user has set no property.
  [[nodiscard]] bool is_plain() const { return is_plain_; }
  [[nodiscard]] const std::string& brokers() const { return brokers_; }
  [[nodiscard]] const std::vector<std::string>& secrets() const { return secrets_; }

 private:
  std::string brokers_;
  bool is_plain_;
  /// Set in this order, as some have two names.
  std::vector<std::pair<std::string, std::string>> properties_;
  std::vector<std::string> secrets_;
};

/// What is wrong with a topic's name, as the end of a sentence, if anything is.
std::optional<std::string> topic_defect(std::string_view topic);

/// The name of CloudEvents' attributes starts so, in a message's headers.
inline constexpr std::string_view attribute_prefix = "ce_";

}  // namespace onceward::kafka
