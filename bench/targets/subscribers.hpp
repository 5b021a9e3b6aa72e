#pragma once

#include <cstdint>
#include <functional>
#include <onceward/relay.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "bench/sample.hpp"
#include "bench/targets/sql.hpp"

namespace onceward::bench {

enum class Form : std::uint8_t {
  sets,
  adds,
  calls_and_commits,
  sets_batch,
  adds_batch,
  calls_batch
};

/// An untyped subscriber in any of the forms.
struct RawSubscriber {
  std::string name;
  std::vector<std::string> tags;
  Form form = Form::adds;
  SubscriberOptions options{};
  /// Runs first. In the `calls` forms there is no transaction yet.
  std::function<void(std::span<const Event>)> enter{};
  /// Runs in the transaction, which `calls_batch` does not have.
  std::function<void(std::span<const Event>, AnyTransaction&, Sql&)> write{};
};

/// A relay on either store, so that a workload's handlers are written and compiled once.
class Subscribers {
 public:
  Subscribers() = default;
  Subscribers(const Subscribers&) = delete;
  Subscribers& operator=(const Subscribers&) = delete;
  virtual ~Subscribers() = default;

  virtual void calls(std::string name, const SubscriberOptions& options,
                     std::function<void(const Sample&, const Delivery&)> handler) = 0;
  /// The same for samples that have another tag.
  virtual void calls(std::string name, std::string tag,
                     std::function<void(const Sample&)> handler) = 0;
  virtual void calls_async(std::string name,
                           std::function<void(const Sample&, AnyPending)> handler) = 0;
  /// The same with no decoding.
  virtual void calls_async(std::string name, const SubscriberOptions& options,
                           std::function<void(AnyPending)> handler) = 0;
  virtual void adds(std::string name, const SubscriberOptions& options,
                    std::function<void(const Sample&, Sql&)> handler) = 0;
  virtual void adds_batch(std::string name,
                          std::function<void(std::span<const Sample>, Sql&)> handler) = 0;
  virtual void raw(const RawSubscriber& subscriber) = 0;

  virtual AnyRelay& relay() = 0;
};

/// `DriverSql` is the `Sql` on a `Driver::Database`.
template <class Driver, class DriverSql>
class SubscribersOn final : public Subscribers {
 public:
  SubscribersOn(const Store<Driver>& store, RelayOptions options)
      : relay_{store, std::move(options)} {}

  void calls(std::string name, const SubscriberOptions& options,
             std::function<void(const Sample&, const Delivery&)> handler) override {
    relay_.template on<Sample>(std::move(name), options).calls(std::move(handler));
  }

  void calls(std::string name, std::string tag,
             std::function<void(const Sample&)> handler) override {
    relay_.on(std::move(name), {std::move(tag)})
        .calls([handler = std::move(handler)](const Event& event) {
          handler(decode<Sample>({.tag = std::string{Sample::tag}, .payload = event.payload}));
        });
  }

  void calls_async(std::string name,
                   std::function<void(const Sample&, AnyPending)> handler) override {
    relay_.template on<Sample>(std::move(name)).calls_async(std::move(handler));
  }

  void calls_async(std::string name, const SubscriberOptions& options,
                   std::function<void(AnyPending)> handler) override {
    relay_.on(std::move(name), {std::string{Sample::tag}}, options)
        .calls_async([handler = std::move(handler)](const Event&, Pending<Driver> pending) {
          handler(std::move(pending));
        });
  }

  void adds(std::string name, const SubscriberOptions& options,
            std::function<void(const Sample&, Sql&)> handler) override {
    relay_.template on<Sample>(std::move(name), options).adds(with_sql(std::move(handler)));
  }

  void adds_batch(std::string name,
                  std::function<void(std::span<const Sample>, Sql&)> handler) override {
    relay_.template on<Sample>(std::move(name)).adds_batch(with_sql(std::move(handler)));
  }

  void raw(const RawSubscriber& subscriber) override {
    const auto many = [subscriber](std::span<const Event> events, Transaction<Driver>& tx) {
      // Taken first, so that a handler which wakes past its deadline still tries to write.
      DriverSql sql{tx.db()};
      subscriber.enter(events);
      subscriber.write(events, tx, sql);
    };
    const auto one = [many](const Event& event, Transaction<Driver>& tx) { many({&event, 1}, tx); };
    const auto call = [subscriber](const Event& event, Call<Driver>& delivery) {
      subscriber.enter({&event, 1});
      delivery.commit([&](Transaction<Driver>& tx) {
        DriverSql sql{tx.db()};
        subscriber.write({&event, 1}, tx, sql);
      });
    };
    auto subscription = relay_.on(subscriber.name, subscriber.tags, subscriber.options);
    switch (subscriber.form) {
      case Form::sets:
        subscription.sets(one);
        break;
      case Form::adds:
        subscription.adds(one);
        break;
      case Form::calls_and_commits:
        subscription.calls(call);
        break;
      case Form::sets_batch:
        subscription.sets_batch(many);
        break;
      case Form::adds_batch:
        subscription.adds_batch(many);
        break;
      case Form::calls_batch:
        subscription.calls_batch(subscriber.enter);
        break;
    }
  }

  AnyRelay& relay() override { return relay_; }

 private:
  template <class Input>
  static auto with_sql(std::function<void(Input, Sql&)> handler) {
    return [handler = std::move(handler)](Input input, Transaction<Driver>& tx) {
      DriverSql sql{tx.db()};
      handler(input, sql);
    };
  }

  Relay<Driver> relay_;
};

}  // namespace onceward::bench
