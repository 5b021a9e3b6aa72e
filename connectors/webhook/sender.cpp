#include <fstream>
#include <future>
#include <onceward/webhook.hpp>

#include "connectors/webhook/judge.hpp"
#include "connectors/webhook/request.hpp"
#include "connectors/webhook/transport/loop.hpp"
#include "stores/curl/url.hpp"

namespace onceward::webhook {

class Sender::State {
 public:
  explicit State(const Options& options)
      : writer_{options},
        judge_{std::make_shared<const Judge>(options)},
        destination_{std::make_shared<Destination>(options.url, options.ca_file)} {}

  /// Unless it throws, it calls `then` once, on the loop's thread, with the failure or with null.
  template <class Then>
  void post(const Delivery& delivery, Then then) const {
    const auto now = std::chrono::floor<Duration>(std::chrono::system_clock::now());
    Request request = writer_.write(delivery, now);
    loop_->submit(
        {.destination = destination_,
         .headers = curl::list_of(request.headers),
         .body = std::move(request.body),
         .stop = delivery.stop_token(),
         .deadline = delivery.deadline(),
         .then = [judge = judge_, attempt = delivery.event().attempt, then = std::move(then)](
                     const Result& result) { then(judge->failure_of(result, attempt)); }});
  }

 private:
  RequestWriter writer_;
  std::shared_ptr<const Judge> judge_;
  std::shared_ptr<Destination> destination_;
  std::shared_ptr<Loop> loop_ = Loop::shared();
};

void validate(const Options& options) {
  if (const auto defect = curl::url_defect(options.url)) throw InvalidInput{"the URL " + *defect};
  const RequestWriter checks_secrets{options};
  if (options.source.empty()) throw InvalidInput{"the source is empty; give a URI, such as /shop"};
  if (options.ca_file && std::ifstream{*options.ca_file}.peek() == EOF) {
    throw InvalidInput{"cannot read \"" + options.ca_file->string() +
                       "\"; give the path of a PEM file of authorities"};
  }
}

Sender::Sender(const Options& options) {
  validate(options);
  state_ = std::make_shared<State>(options);
}

void Sender::send(const Delivery& delivery) const {
  auto ended = std::make_shared<std::promise<std::exception_ptr>>();
  std::future<std::exception_ptr> ending = ended->get_future();
  state_->post(delivery, [ended = std::move(ended)](const std::exception_ptr& failure) {
    ended->set_value(failure);
  });
  if (const std::exception_ptr failure = ending.get()) std::rethrow_exception(failure);
}

void Sender::start(AnyPending pending) const {
  const auto kept = std::make_shared<const AnyPending>(std::move(pending));
  try {
    state_->post(*kept, [kept](const std::exception_ptr& failure) {
      failure ? kept->fail(failure) : kept->done();
    });
  } catch (...) {
    kept->fail(std::current_exception());
  }
}

}  // namespace onceward::webhook
