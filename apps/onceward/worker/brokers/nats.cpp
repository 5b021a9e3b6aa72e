#include <onceward/nats.hpp>

#include "apps/onceward/config/secret.hpp"
#include "apps/onceward/worker/brokers/brokers.hpp"
#include "apps/onceward/worker/subscribers/format.hpp"

namespace onceward::cli {
namespace {

/// What lets the other settings be checked while the URL is still in the environment.
constexpr const char* stand_in_url = "nats://localhost";

Keys with_server_keys(Keys keys) {
  keys.insert(keys.end(), {"url", "url_env", "token_env", "user", "password_env", "credentials_env",
                           "credentials_file", "ca_file", "cert_file", "key_file"});
  return keys;
}

/// How to reach the server and sign in. Only `work` reads the secrets and the files.
class NatsAccess {
 public:
  explicit NatsAccess(const Section& section)
      : place_{section.place()},
        url_{
            section.text_or_variable("url", R"("nats://127.0.0.1:4222", or url_env = "NATS_URL")")},
        url_env_{section.text("url_env")},
        token_env_{section.text("token_env")},
        password_env_{section.text("password_env")},
        credentials_env_{section.text("credentials_env")} {
    if (url_) validate_at(url_->place, nats::Options{.url = url_->value});
    const auto text = [&](std::string_view key) {
      const auto given = section.text(key);
      return given ? std::optional{given->value} : std::nullopt;
    };
    security_ = {.user = text("user"),
                 .credentials_file = text("credentials_file"),
                 .ca_file = text("ca_file"),
                 .cert_file = text("cert_file"),
                 .key_file = text("key_file")};
    if (security_.user) section.require("password_env", R"("NATS_PASSWORD")");
    if (password_env_) section.require("user", R"("orders")");
  }

  [[nodiscard]] std::string server() const { return url_ ? url_->value : url_env_.value().value; }

  template <class Options>
  [[nodiscard]] Options completing(Options options, const LogSink& log) const {
    const Placed<std::string> url = url_ ? *url_ : read_secret(url_env_.value());
    options.url = url.value;
    validate_at(url.place, options);
    options.security = security_;
    if (token_env_) options.security.token = read_secret(*token_env_).value;
    if (password_env_) options.security.password = read_secret(*password_env_).value;
    if (credentials_env_) options.security.credentials = read_secret(*credentials_env_).value;
    validate_at(place_, options);
    options.log_sink = log;
    return options;
  }

 private:
  std::string place_;
  std::optional<Placed<std::string>> url_;
  std::optional<Variable> url_env_;
  std::optional<Variable> token_env_;
  std::optional<Variable> password_env_;
  std::optional<Variable> credentials_env_;
  nats::Security security_;  ///< Without its secrets.
};

MakeHandler read_nats_subscriber(const Section& section) {
  const NatsAccess access{section};
  nats::Options options{.url = stand_in_url};
  read_format(section, "plain", options);
  set_checked(options, options.subject, section.text("subject"));
  return [access, options](const Surroundings& around) {
    nats::Options whole = access.completing(options, around.log);
    whole.name = around.subscriber;
    return attach_publisher(nats::Publisher{whole}, around);
  };
}

SourceTable read_nats_source(const Section& section, const std::string& name) {
  const NatsAccess access{section};
  section.require("stream", R"("ORDERS")");
  nats::SourceOptions options{.name = name, .url = stand_in_url};
  set_checked(options, options.stream, section.text("stream"));
  set_checked(options, options.subject, section.text("subject"));
  set_checked(options, options.consumer, section.text("consumer"));
  if (const auto start = section.text("start")) {
    options.start = choose<Start>(*start, Keys{"beginning", "now"}, "start");
  }
  const auto prepare = [access, options](const LogSink& log) -> StartSource {
    return [whole = access.completing(options, log)](const AnyStore& store) {
      return nats::Source{store, whole};
    };
  };
  return {prepare,
          access.server(),
          {"the stream " + in_quotes(options.stream) + " as the consumer " +
           in_quotes(nats::consumer_of(options))}};
}

}  // namespace

Broker nats_broker() {
  return {as_publisher({.name = "nats",
                        .keys = with_server_keys({"subject"}),
                        .read = read_nats_subscriber,
                        .destination = {"url", "url_env", "subject"}}),
          {"nats", with_server_keys({"stream", "subject", "consumer", "start"}), read_nats_source}};
}

}  // namespace onceward::cli
