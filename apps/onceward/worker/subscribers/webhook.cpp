#include <array>
#include <onceward/webhook.hpp>

#include "apps/onceward/config/secret.hpp"
#include "apps/onceward/config/section.hpp"
#include "apps/onceward/worker/subscribers/types.hpp"

namespace onceward::cli {
namespace {

// In the order of their enum.
constexpr auto formats = std::to_array<std::string_view>({"standard", "cloudevents"});

struct WebhookConfig {
  webhook::Options options{};  ///< Without the settings below.
  std::optional<Variable> url_env{};
  std::optional<Variable> secret_env{};
  std::optional<Variable> token_env{};
  std::optional<Placed<std::string>> ca_file{};
};

Attach make_sending(const WebhookConfig& config, const Surroundings& around) {
  webhook::Options options = config.options;
  const auto set = [&](auto& option, const Placed<std::string>& given) {
    option = given.value;
    validate_at(given.place, options);
  };
  if (config.url_env) set(options.url, read_secret(*config.url_env));
  if (config.secret_env) set(options.secret, read_secret(*config.secret_env));
  if (config.token_env) set(options.token, read_secret(*config.token_env));
  if (config.ca_file) set(options.ca_file, *config.ca_file);
  options.max_retry_delay = around.max_retry_delay;
  return
      [sender = webhook::Sender{options}](auto subscription) { subscription.calls_async(sender); };
}

std::string read_url(const Section& section) {
  if (section.has("url_env")) {
    if (!section.has("url")) return {};
    throw InvalidInput{section.place("url_env") + R"(give "url" or "url_env", and not both)"};
  }
  section.require("url", R"("https://crm.example.com/hooks", or url_env = "CRM_URL")");
  const Placed<std::string> url = section.text("url").value();
  validate_at(url.place, webhook::Options{.url = url.value});
  return url.value;
}

MakeHandler read_webhook(const Section& section) {
  webhook::Options options{.url = read_url(section)};
  if (const auto format = section.text("format")) {
    options.format = choose<webhook::Format>(*format, formats, "format");
  }
  if (const auto source = section.text("source")) {
    if (options.format != webhook::Format::cloudevents || source->value.empty()) {
      throw InvalidInput{source->place + R"("source" is a URI for format = "cloudevents" alone)"};
    }
    options.source = source->value;
  }
  return std::bind_front(make_sending,
                         WebhookConfig{options, section.text("url_env"), section.text("secret_env"),
                                       section.text("token_env"), section.text("ca_file")});
}

}  // namespace

SubscriberType webhook_type() {
  return {.name = "webhook",
          .keys = {"url", "url_env", "secret_env", "token_env", "format", "source", "ca_file"},
          .read = read_webhook,
          .max_attempts = webhook::attempts_for_a_day,
          .destination = {"url", "url_env"}};
}

}  // namespace onceward::cli
