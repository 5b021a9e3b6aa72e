#pragma once

#include <onceward/admin.hpp>
#include <onceward/any_store.hpp>
#include <onceward/inbox.hpp>
#include <onceward/options.hpp>
#include <optional>
#include <string>
#include <vector>

#include "apps/onceward/config/secret.hpp"
#include "apps/onceward/worker/brokers/brokers.hpp"

namespace onceward::cli {

struct SubscriberConfig {
  std::string name{};
  std::vector<std::string> tags{};
  SubscriberOptions options{};
  MakeHandler make_handler{};
};

/// What is left unset stays as the database has it.
struct RetentionConfig {
  std::optional<Duration> processed{};
  std::optional<Duration> receipts{};
  std::optional<std::vector<std::string>> keep{};

  [[nodiscard]] bool empty() const { return !processed && !receipts && !keep; }
};

struct SourceConfig {
  inbox::Source source{};  ///< Without its secrets.
  std::vector<Variable> secret_envs{};
};

struct InboxConfig {
  http::Endpoint listen{};
  std::optional<Variable> token_env{};
  http::Limits limits{};
  std::vector<SourceConfig> sources{};
};

struct AdminConfig {
  http::Endpoint listen{};
  std::optional<Variable> token_env{};
  admin::Options options{};  ///< Without the token.
};

struct LogConfig {
  enum class Format { text, json };

  Format format = Format::text;
  LogLevel level = LogLevel::info;
};

/// The worker's file.
struct Config {
  std::optional<Placed<std::string>> db{};
  std::optional<Placed<std::string>> schema{};
  Migrate migrate = Migrate::automatically;  ///< For `append` and `work`.
  any::Options store{};                      ///< Without the two above.
  RelayOptions relay{};
  Placed<RetentionConfig> retention{};
  std::vector<SubscriberConfig> subscribers{};
  std::vector<PrepareSource> sources{};
  std::optional<InboxConfig> inbox{};
  std::optional<AdminConfig> admin{};
  LogConfig log{};
};

/// Throws `InvalidInput`, naming the line.
Config read_config(const std::string& path);

/// The same, but it reads only `db` and `schema`.
Config read_database_keys(const std::string& path);

}  // namespace onceward::cli
