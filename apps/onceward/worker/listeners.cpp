#include "apps/onceward/worker/listeners.hpp"

namespace onceward::cli {
namespace {

/// Has the library check the token, by itself, so that an error names its line.
std::optional<std::string> read_token(const std::optional<Variable>& variable) {
  if (!variable) return std::nullopt;
  const Placed<std::string> token = read_secret(*variable);
  validate_at(token.place, admin::Options{.token = token.value});
  return token.value;
}

http::Service inbox_service(const InboxConfig& config, const std::shared_ptr<LateStore>& store,
                            const LogSink& sink, const std::optional<admin::Admin>& admin) {
  inbox::Options options{.token = read_token(config.token_env), .log_sink = sink};
  std::vector<std::string> names;
  for (const auto& [without_secrets, variables] : config.sources) {
    inbox::Source& source = options.sources.emplace_back(without_secrets);
    names.push_back(source.name);
    for (const Variable& variable : variables) {
      const Placed<std::string> secret = read_secret(variable);
      source.secrets.push_back(secret.value);
      validate_at(secret.place, source);
    }
  }
  if (admin) options.observer = admin->inbox_observer(names);
  http::Service service = inbox::Inbox{[store] { return store->await(); }, options}.service();
  service.limits = config.limits;
  return service;
}

admin::Admin make_admin(const AdminConfig& config, const std::shared_ptr<LateStore>& store,
                        const Settings& settings) {
  admin::Options options = config.options;
  options.needs_brokers = !settings.config.inbox;
  options.token = read_token(config.token_env);
  options.label = to_string(settings.database.kind);
  return {[store] { return store->get(); }, options};
}

}  // namespace

void Listeners::watch(broker::Probe probe) {
  admin_ ? admin_->watch(std::move(probe)) : early_probes_.push_back(std::move(probe));
}

void Listeners::start(const Settings& settings, const std::shared_ptr<LateStore>& store,
                      const LogSink& sink) {
  const Config& config = settings.config;
  if (config.admin) admin_ = make_admin(*config.admin, store, settings);
  for (broker::Probe& probe : std::exchange(early_probes_, {})) watch(std::move(probe));
  std::optional<http::Service> inbox;
  if (config.inbox) inbox = inbox_service(*config.inbox, store, sink, admin_);

  const Log log{sink};
  if (inbox) {
    const http::Server& server = servers_.emplace_back(config.inbox->listen, *inbox);
    log.info("inbox listening on http://" + server.endpoint().str());
  }
  if (admin_) {
    const http::Endpoint& at =
        servers_.emplace_back(config.admin->listen, admin_->service()).endpoint();
    if (!config.admin->token_env) {
      log.info("the admin token is in " + token_file_.emplace(admin_->token(), at).path().string());
      print_link_on_terminal(admin_->token(), at);
    }
    log.info("admin listening on http://" + at.str());
  }
}

}  // namespace onceward::cli
