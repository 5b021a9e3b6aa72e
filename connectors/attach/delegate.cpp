#include "connectors/attach/delegate.hpp"

#include "connectors/attach/writing.hpp"

namespace onceward::attach {
namespace {

class SentRun final : public detail::Mission {
 public:
  SentRun(Link& link, RunId id) : link_{&link}, id_{id} {}
  SentRun(const SentRun&) = delete;
  SentRun& operator=(const SentRun&) = delete;
  ~SentRun() override { link_->close_run(id_); }

  void send(const std::string& message, const detail::Order& order) {
    link_->write(message);
    on_stopping_.emplace(order.stopping, [this] { link_->announce_stop(); });
    on_cancel_.emplace(order.cancelled, [this] { link_->write(cancel_message(id_)); });
  }

  detail::reports::Report next_report() override { return link_->next_report(id_); }
  void grant(const detail::EffectScript& script) override {
    link_->write(script_message(id_, script));
  }
  void refuse(std::string_view reason) override { link_->write(refusal_message(id_, reason)); }

 private:
  using Callback = std::stop_callback<std::function<void()>>;

  Link* link_;
  RunId id_;
  std::optional<Callback> on_stopping_;
  std::optional<Callback> on_cancel_;
};

class ClientHandler final : public detail::Delegate {
 public:
  ClientHandler(std::shared_ptr<Link> link, const Hello& hello, std::size_t number)
      : link_{std::move(link)},
        handler_{hello.handlers.at(number)},
        number_{number},
        most_steps_{hello.most_steps},
        prepares_{hello.prepares} {}

  [[nodiscard]] std::size_t most_steps() const override { return most_steps_; }
  [[nodiscard]] bool prepares() const override { return prepares_; }

  std::unique_ptr<detail::Mission> send(const detail::Order& order) override {
    const RunId id = link_->open_run(order, handler_.kind);
    auto run = std::make_unique<SentRun>(*link_, id);
    run->send(run_message(id, number_, handler_, order), order);
    return run;
  }

 private:
  std::shared_ptr<Link> link_;
  Handler handler_;
  std::size_t number_;
  std::size_t most_steps_;
  bool prepares_;
};

}  // namespace

std::shared_ptr<detail::Delegate> make_delegate(std::shared_ptr<Link> link, const Hello& hello,
                                                std::size_t number) {
  return std::make_shared<ClientHandler>(std::move(link), hello, number);
}

}  // namespace onceward::attach
