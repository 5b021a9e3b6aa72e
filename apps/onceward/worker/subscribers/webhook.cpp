#include <onceward/webhook.hpp>

#include "apps/onceward/config/secret.hpp"
#include "apps/onceward/config/section.hpp"
#include "apps/onceward/worker/subscribers/format.hpp"
#include "apps/onceward/worker/subscribers/types.hpp"

namespace onceward::cli {
namespace {

struct WebhookConfig {
  webhook::Options options{};  ///< Without the settings below.
  std::optional<Variable> url_env{};
  std::optional<Variable> secret_env{};
  std::optional<Variable> token_env{};
  std::optional<Placed<std::string>> ca_file{};
};

Attach make_sending(const WebhookConfig& config, const Surroundings& around) {
  webhook::Options options = config.options;
  if (config.url_env) set_checked(options, options.url, read_secret(*config.url_env));
  if (config.secret_env) set_checked(options, options.secret, read_secret(*config.secret_env));
  if (config.token_env) set_checked(options, options.token, read_secret(*config.token_env));
  set_checked(options, options.ca_file, config.ca_file);
  options.max_retry_delay = around.max_retry_delay;
  return
      [sender = webhook::Sender{options}](auto subscription) { subscription.calls_async(sender); };
}

MakeHandler read_webhook(const Section& section) {
  webhook::Options options;
  set_checked(options, options.url,
              section.text_or_variable(
                  "url", R"("https://crm.example.com/hooks", or url_env = "CRM_URL")"));
  read_format(section, "standard", options);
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
