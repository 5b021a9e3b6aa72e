#pragma once

#include <memory>
#include <onceward/http.hpp>
#include <thread>
#include <vector>

namespace onceward::http {

/// Calls a service's functions on the right thread, and turns what they throw into 500.
class Dispatcher {
 public:
  explicit Dispatcher(const Service& service);
  Dispatcher(const Dispatcher&) = delete;
  Dispatcher& operator=(const Dispatcher&) = delete;
  /// Drops the requests that wait for a thread, and leaves a call that is running to itself.
  ~Dispatcher();

  [[nodiscard]] const Service& service() const;
  [[nodiscard]] std::optional<Response> screen(const Request& request) const;
  void handle(Request request, Reply reply) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
  std::vector<std::thread> threads_;
};

}  // namespace onceward::http
